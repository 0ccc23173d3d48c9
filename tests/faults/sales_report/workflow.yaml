# A sales report from a shop's API. trials.py starts the shop, and passes its address as an input.
name: sales-report
policy: {wait: 1s}

stages:
  - name: fetch
    run: {call: "steps:fetch"}
    timeout: 20s

  - name: report
    approaches: [as-delivered, deduplicated]
    run: {call: "steps:draft"}
    verify:
      - sections: [Summary, Regions, Method]
      - {call: "steps:counts_each_order_once"}
    rate: {call: "steps:rate"}
    reviews:
      - {name: accountant, run: {call: "steps:agrees_with_ledger"}}

  - name: publish
    run: tee report.md
    idempotent: false
    approval: before
