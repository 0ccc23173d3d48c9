# Build, review and merge one story. workflow.yaml runs this for each.
name: story
stages:
  - name: build
    run: {call: "roles:build_story"}
    reviews:
      - {name: tester, run: {call: "roles:meets_its_criterion"}}

  - name: sign-off
    when: {item.needs_sign_off: true}
    approval: before
    run: echo "signed off"

  - name: merge
    run: {call: "roles:merge_story"}
