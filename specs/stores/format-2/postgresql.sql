-- The runs of states.json, as release b23ff89 stored them in PostgreSQL 15.
-- Made by pg_dump --no-owner --no-privileges --inserts, less its comments and psql commands.
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.fsm_log (
    run bigint NOT NULL,
    seq integer NOT NULL,
    event text NOT NULL
);
CREATE TABLE public.fsm_summaries (
    id bigint NOT NULL,
    run_id text NOT NULL COLLATE pg_catalog."C",
    workflow text NOT NULL,
    status text NOT NULL,
    version integer NOT NULL,
    started double precision NOT NULL,
    updated double precision NOT NULL,
    stage text,
    kind text,
    signal text,
    reason text,
    activity text,
    service text,
    cost double precision,
    wakes_at double precision,
    settled double precision,
    detailed integer,
    stale boolean GENERATED ALWAYS AS ((detailed IS DISTINCT FROM version)) STORED
)
WITH (fillfactor='70');
CREATE VIEW public.fsm_events AS
 SELECT fsm_summaries.run_id,
    fsm_log.seq,
    to_timestamp(((data.data ->> 'at'::text))::double precision) AS at,
    ((data.data -> 'input'::text) ->> 'type'::text) AS type,
    data.data AS event
   FROM (public.fsm_summaries
     JOIN public.fsm_log ON ((fsm_log.run = fsm_summaries.id))),
    LATERAL CAST((regexp_replace(fsm_log.event, '(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\u(?:0000|d[89a-f]..)'::text, '\1'::text, 'g'::text))::jsonb AS jsonb) data(data);
CREATE TABLE public.fsm_format (
    format integer NOT NULL
);
CREATE TABLE public.fsm_holds (
    lock bigint NOT NULL,
    holder text NOT NULL,
    machine text,
    pid integer,
    expires timestamp with time zone,
    CONSTRAINT "the store has a newer format: upgrade recovery-fsm" CHECK ((expires IS NOT NULL))
)
WITH (fillfactor='40');
CREATE TABLE public.fsm_records (
    name bytea NOT NULL,
    content bytea NOT NULL,
    stamp text NOT NULL
)
WITH (fillfactor='40');
CREATE VIEW public.fsm_runs AS
 SELECT fsm_summaries.run_id,
    fsm_summaries.workflow,
    fsm_summaries.status,
    fsm_summaries.version AS events,
    to_timestamp(fsm_summaries.started) AS started,
    to_timestamp(fsm_summaries.updated) AS updated
   FROM public.fsm_summaries;
ALTER TABLE public.fsm_summaries ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.fsm_summaries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.fsm_transitions AS
 SELECT fsm_events.run_id,
    fsm_events.seq,
    steps.step,
    fsm_events.at,
    (steps.data ->> 'stage'::text) AS stage,
    (steps.data ->> 'task'::text) AS task,
    (steps.data ->> 'rule'::text) AS rule,
    (steps.data ->> 'to'::text) AS state
   FROM public.fsm_events,
    LATERAL jsonb_array_elements((fsm_events.event -> 'steps'::text)) WITH ORDINALITY steps(data, step);
INSERT INTO public.fsm_format VALUES (3);
INSERT INTO public.fsm_log VALUES (1, 1, '{"format":2,"rulebook":2,"seq":1,"at":1766620800.0,"input":{"type":"started","run_id":"report","plan":{"name":"report","stages":[{"name":"plan","run":"work","checks":["agree"]},{"name":"research","run":"work","fallbacks":[{"name":"cache","run":"work","impact":"low"}]},{"name":"model","run":"work","alternative":[{"name":"summarise","run":"work"}],"if_failed":["research"]},{"name":"outline","run":"work","checks":["has_sources"],"rollback":{"to":"previous","failures_above":0}},{"name":"write","reviews":[{"name":"editor","run":"agree","alternative":"agree"}],"tasks":[{"name":"figures","run":"work","assignees":["ana","bo"]},{"name":"text","run":"work","checks":["agree"]},{"name":"layout","run":"work","needs":["figures","text"]},{"name":"index","run":"work","needs":["text"],"critical":false}]},{"name":"polish","run":"work","rater":"self_rate","forks":[{"name":"french","run":"work"}]},{"name":"publish","run":"work","idempotent":false,"approval":"before"}],"policy":{"mode":"standard","max_attempts":3,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":1,"recipes":{}}},"inputs":{"topic":"tides"}},"steps":[{"rule":"attempt_started","stage":"plan","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a1","role":"work"}}}],"hash":"224371b349ea0d8d00dc85b6294f665a"}');
INSERT INTO public.fsm_log VALUES (1, 2, '{"seq":2,"at":1766620800.0,"input":{"type":"produced","action":"a1","value":"fine"},"steps":[{"rule":"output_received","stage":"plan","to":"VERIFYING","set":{"action":null,"output":2}},{"rule":"checks_started","stage":"plan","to":"VERIFYING","set":{"action":{"id":"a2","role":"check"}}}],"hash":"95ed563196b456ef945d83a638242f05"}');
INSERT INTO public.fsm_log VALUES (1, 3, '{"seq":3,"at":1766620800.0,"input":{"type":"checked","action":"a2","verdicts":[{"gate":"agree","passed":true}]},"steps":[{"rule":"checks_passed","stage":"plan","to":"PACS","set":{"action":null,"checked":["agree"]}},{"rule":"no_rater","stage":"plan","to":"CALIBRATING"},{"rule":"passed","stage":"plan","to":"DONE","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"research","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a3","role":"work"}}}],"hash":"39a26fc6e4bd1e8927738b683cc8a652"}');
INSERT INTO public.fsm_log VALUES (1, 4, '{"seq":4,"at":1766620800.0,"input":{"type":"failed","action":"a3","failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"research","to":"PENDING","set":{"action":null,"feedback":"attempt 1 failed","edition":1,"kinds":{"logic":1},"approach_index":1,"tactic":"constrain"},"failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"research","to":"RUNNING","set":{"attempt":2,"spent":2,"used_index":1,"action":{"id":"a4","role":"work"}}}],"hash":"512e0a814b1ae514ed596023f93d2f6b"}');
INSERT INTO public.fsm_log VALUES (1, 5, '{"seq":5,"at":1766620800.0,"input":{"type":"failed","action":"a4","failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"research","to":"PENDING","set":{"action":null,"feedback":"attempt 2 failed","edition":2,"kinds":{"logic":2},"approach_index":2,"tactic":"restructure"},"failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"research","to":"RUNNING","set":{"attempt":3,"spent":3,"used_index":2,"action":{"id":"a5","role":"work"}}}],"hash":"45437f5cfddb60f1f2a35d0da197e090"}');
INSERT INTO public.fsm_log VALUES (1, 6, '{"seq":6,"at":1766620800.0,"input":{"type":"failed","action":"a5","failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"attempts_spent","stage":"research","to":"BLOCKED","set":{"action":null,"feedback":"attempt 3 failed","stop":{"id":"e6","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 3 failed"},"gave_up":true},"failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"fall_back","stage":"research","to":"PENDING","set":{"edition":3,"stop":null,"first_stop":{"id":"e6","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 3 failed"},"due":"fallback","fallback":"cache","fallbacks_used":["cache"],"tactic":"fallback"}},{"rule":"fallback_started","stage":"research","to":"RUNNING","set":{"attempt":4,"action":{"id":"a6","role":"work"}}}],"hash":"c6d02db06c4f2c28d6d97b56f91770f3"}');
INSERT INTO public.fsm_log VALUES (1, 7, '{"seq":7,"at":1766620800.0,"input":{"type":"produced","action":"a6","value":"fine"},"steps":[{"rule":"output_received","stage":"research","to":"VERIFYING","set":{"action":null,"output":7}},{"rule":"no_checks","stage":"research","to":"PACS"},{"rule":"no_rater","stage":"research","to":"CALIBRATING"},{"rule":"degraded","stage":"research","to":"DONE","set":{"outcome":"degraded"}},{"rule":"attempt_started","stage":"model","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a7","role":"work"}}}],"hash":"f55f7f14d6707897cb3e5ab1637bb159"}');
INSERT INTO public.fsm_log VALUES (1, 8, '{"seq":8,"at":1766620800.0,"input":{"type":"failed","action":"a7","failure":{"kind":"invalid_input","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"past_limit","stage":"model","to":"ESCALATED","set":{"action":null,"feedback":"attempt 1 failed","stop":{"id":"e8","rule":"past_limit","origin":"RUNNING","state":"ESCALATED","kind":"invalid_input","signal":"INPUT_REQUIRED","to":"user","reason":"attempt 1 failed"},"gave_up":true},"failure":{"kind":"invalid_input","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"replaced","stage":"model","to":"DONE","set":{"outcome":"replaced","stop":null}},{"rule":"attempt_started","stage":"summarise","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a8","role":"work"}}}],"hash":"a314adf1e1fcac80a4f23fa1728e1fcb"}');
INSERT INTO public.fsm_log VALUES (1, 9, '{"seq":9,"at":1766620800.0,"input":{"type":"produced","action":"a8","value":"fine"},"steps":[{"rule":"output_received","stage":"summarise","to":"VERIFYING","set":{"action":null,"output":9}},{"rule":"no_checks","stage":"summarise","to":"PACS"},{"rule":"no_rater","stage":"summarise","to":"CALIBRATING"},{"rule":"passed","stage":"summarise","to":"DONE","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"outline","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a9","role":"work"}}}],"hash":"d484c7fe963d84ec5bbd340f2846b7b9"}');
INSERT INTO public.fsm_log VALUES (1, 10, '{"seq":10,"at":1766620800.0,"input":{"type":"produced","action":"a9","value":"fine"},"steps":[{"rule":"output_received","stage":"outline","to":"VERIFYING","set":{"action":null,"output":10}},{"rule":"checks_started","stage":"outline","to":"VERIFYING","set":{"action":{"id":"a10","role":"check"}}}],"hash":"aa8d98be461e5b9209171b160bf5f5f6"}');
INSERT INTO public.fsm_log VALUES (3, 8, '{"seq":8,"at":1766620802.0686414,"input":{"type":"resumed"},"steps":[{"rule":"attempt_started","stage":"draft","to":"RUNNING","set":{"attempt":4,"spent":1,"action":{"id":"a4","role":"work"}}}],"hash":"200320474b816d1a3d6f7dda164b3b9b"}');
INSERT INTO public.fsm_log VALUES (1, 11, '{"seq":11,"at":1766620800.0,"input":{"type":"checked","action":"a10","verdicts":[{"gate":"has_sources","passed":false,"reason":"name your sources"}]},"steps":[{"rule":"failures_roll_back","stage":"outline","to":"PENDING","set":{"action":null,"feedback":"name your sources","verify_failures":1,"rolled_back":true},"failure":{"kind":"logic","reason":"name your sources","rule":"check_rejected"}},{"rule":"reopened","stage":"summarise","to":"PENDING","set":{"outcome":null,"spent":0,"round":2,"edition":1,"output":null,"tactic":"enhance","feedback":"The later stage ''outline'' failed: name your sources"}},{"rule":"withdrawn","stage":"outline","to":"PENDING","set":{"spent":0,"verify_failures":0,"round":2,"edition":1,"output":null,"feedback":""}},{"rule":"attempt_started","stage":"summarise","to":"RUNNING","set":{"attempt":2,"spent":1,"action":{"id":"a11","role":"work"}}}],"hash":"6dc40fdf42dd41902d301509a98f1798"}');
INSERT INTO public.fsm_log VALUES (1, 12, '{"seq":12,"at":1766620800.0,"input":{"type":"produced","action":"a11","value":"fine"},"steps":[{"rule":"output_received","stage":"summarise","to":"VERIFYING","set":{"action":null,"output":12}},{"rule":"no_checks","stage":"summarise","to":"PACS"},{"rule":"no_rater","stage":"summarise","to":"CALIBRATING"},{"rule":"passed","stage":"summarise","to":"DONE","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"outline","to":"RUNNING","set":{"attempt":2,"spent":1,"action":{"id":"a12","role":"work"}}}],"hash":"9b94b4e3601af7c886e3b4581fc185f2"}');
INSERT INTO public.fsm_log VALUES (1, 13, '{"seq":13,"at":1766620800.0,"input":{"type":"produced","action":"a12","value":"fine"},"steps":[{"rule":"output_received","stage":"outline","to":"VERIFYING","set":{"action":null,"output":13}},{"rule":"checks_started","stage":"outline","to":"VERIFYING","set":{"action":{"id":"a13","role":"check"}}}],"hash":"8426ae33400588c80987b5d4be1a4afc"}');
INSERT INTO public.fsm_log VALUES (1, 14, '{"seq":14,"at":1766620800.0,"input":{"type":"checked","action":"a13","verdicts":[{"gate":"has_sources","passed":true,"reason":"name your sources"}]},"steps":[{"rule":"checks_passed","stage":"outline","to":"PACS","set":{"action":null,"checked":["has_sources"]}},{"rule":"no_rater","stage":"outline","to":"CALIBRATING"},{"rule":"passed","stage":"outline","to":"DONE","set":{"outcome":"passed"}},{"rule":"team_formed","stage":"write","to":"RUNNING","set":{"attempt":1,"spent":1}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"figures","set":{"attempt":1,"spent":1,"action":{"id":"a14","role":"work"}}}],"hash":"7e961d38c208e9ee5494472e6e77db04"}');
INSERT INTO public.fsm_log VALUES (1, 15, '{"seq":15,"at":1766620800.0,"input":{"type":"failed","action":"a14","failure":{"kind":"transient","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry_after_wait","stage":"write","to":"PENDING","task":"figures","set":{"action":{"id":"a15","role":"wait","until":1766620802.0686414},"kinds":{"transient":1},"tactic":"extend_timeout","extended":true},"failure":{"kind":"transient","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}}],"hash":"d61559c9dc17f41441133d038b436a35"}');
INSERT INTO public.fsm_log VALUES (1, 16, '{"seq":16,"at":1766620802.0686414,"input":{"type":"waited","action":"a15"},"steps":[{"rule":"wait_over","stage":"write","to":"PENDING","task":"figures","set":{"action":null}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"figures","set":{"attempt":2,"spent":2,"action":{"id":"a16","role":"work"}}}],"hash":"b34eddd30e2957c9b016d9ede95d8b30"}');
INSERT INTO public.fsm_log VALUES (1, 17, '{"seq":17,"at":1766620802.0686414,"input":{"type":"produced","action":"a16","value":"fine"},"steps":[{"rule":"output_received","stage":"write","to":"VERIFYING","task":"figures","set":{"action":null,"output":17}},{"rule":"no_checks","stage":"write","to":"PACS","task":"figures"},{"rule":"no_rater","stage":"write","to":"CALIBRATING","task":"figures"},{"rule":"passed","stage":"write","to":"DONE","task":"figures","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"text","set":{"attempt":1,"spent":1,"action":{"id":"a17","role":"work"}}}],"hash":"a9b77541e1a092175e9a7d07b162749c"}');
INSERT INTO public.fsm_log VALUES (1, 18, '{"seq":18,"at":1766620802.0686414,"input":{"type":"produced","action":"a17","value":"fine"},"steps":[{"rule":"output_received","stage":"write","to":"VERIFYING","task":"text","set":{"action":null,"output":18}},{"rule":"checks_started","stage":"write","to":"VERIFYING","task":"text","set":{"action":{"id":"a18","role":"check"}}}],"hash":"9b0c60e18a1f128374db9329ab979492"}');
INSERT INTO public.fsm_log VALUES (1, 19, '{"seq":19,"at":1766620802.0686414,"input":{"type":"checked","action":"a18","verdicts":[{"gate":"agree","passed":true}]},"steps":[{"rule":"checks_passed","stage":"write","to":"PACS","task":"text","set":{"action":null,"checked":["agree"]}},{"rule":"no_rater","stage":"write","to":"CALIBRATING","task":"text"},{"rule":"passed","stage":"write","to":"DONE","task":"text","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"layout","set":{"attempt":1,"spent":1,"action":{"id":"a19","role":"work"}}}],"hash":"b479f10635fc9a56cd08140963ac2d5b"}');
INSERT INTO public.fsm_log VALUES (1, 20, '{"seq":20,"at":1766620802.0686414,"input":{"type":"produced","action":"a19","value":"fine"},"steps":[{"rule":"output_received","stage":"write","to":"VERIFYING","task":"layout","set":{"action":null,"output":20}},{"rule":"no_checks","stage":"write","to":"PACS","task":"layout"},{"rule":"no_rater","stage":"write","to":"CALIBRATING","task":"layout"},{"rule":"passed","stage":"write","to":"DONE","task":"layout","set":{"outcome":"passed"}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"index","set":{"attempt":1,"spent":1,"action":{"id":"a20","role":"work"}}}],"hash":"c768ceddd84cbae44940476b8d261d2e"}');
INSERT INTO public.fsm_log VALUES (1, 21, '{"seq":21,"at":1766620802.0686414,"input":{"type":"failed","action":"a20","failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"write","to":"PENDING","task":"index","set":{"action":null,"feedback":"attempt 1 failed","edition":1,"kinds":{"logic":1},"approach_index":1,"tactic":"constrain"},"failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"index","set":{"attempt":2,"spent":2,"used_index":1,"action":{"id":"a21","role":"work"}}}],"hash":"9869952b760bcab325be7a2150bd19b4"}');
INSERT INTO public.fsm_log VALUES (1, 22, '{"seq":22,"at":1766620802.0686414,"input":{"type":"failed","action":"a21","failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"write","to":"PENDING","task":"index","set":{"action":null,"feedback":"attempt 2 failed","edition":2,"kinds":{"logic":2},"approach_index":2,"tactic":"restructure"},"failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"write","to":"RUNNING","task":"index","set":{"attempt":3,"spent":3,"used_index":2,"action":{"id":"a22","role":"work"}}}],"hash":"e2f9244d91f208a50945c9dbd08b416c"}');
INSERT INTO public.fsm_log VALUES (1, 23, '{"seq":23,"at":1766620802.0686414,"input":{"type":"failed","action":"a22","failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"attempts_spent","stage":"write","to":"BLOCKED","task":"index","set":{"action":null,"feedback":"attempt 3 failed","stop":{"id":"e23","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 3 failed"},"gave_up":true},"failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"deferred","stage":"write","to":"DONE","task":"index","set":{"outcome":"deferred","stop":null}},{"rule":"team_disbanded","stage":"write","to":"VERIFYING","set":{"output":{"figures":17,"text":18,"layout":20,"index":null}}},{"rule":"no_checks","stage":"write","to":"PACS"},{"rule":"team_rated","stage":"write","to":"CALIBRATING"},{"rule":"calibration_started","stage":"write","to":"CALIBRATING","set":{"action":{"id":"a23","role":"review","gate":"editor"}}}],"hash":"da8968406311bd3dab16818006d9a646"}');
INSERT INTO public.fsm_log VALUES (1, 24, '{"seq":24,"at":1766620802.0686414,"input":{"type":"reviewed","action":"a23","verdict":{"gate":"editor","passed":true}},"steps":[{"rule":"review_received","stage":"write","to":"CALIBRATING","set":{"action":null,"verdicts":[{"gate":"editor","passed":true}]}},{"rule":"degraded","stage":"write","to":"DONE","set":{"outcome":"degraded"}},{"rule":"attempt_started","stage":"polish","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a24","role":"work"}}}],"hash":"86ca6a53bf96bce4d89e1e4cc98d8c97"}');
INSERT INTO public.fsm_log VALUES (1, 25, '{"seq":25,"at":1766620802.0686414,"input":{"type":"produced","action":"a24","value":"fine"},"steps":[{"rule":"output_received","stage":"polish","to":"VERIFYING","set":{"action":null,"output":25}},{"rule":"no_checks","stage":"polish","to":"PACS"},{"rule":"rater_started","stage":"polish","to":"PACS","set":{"action":{"id":"a25","role":"rate"}}}],"hash":"74fcfe1310e83ceb53973e45c403edc1"}');
INSERT INTO public.fsm_log VALUES (1, 26, '{"seq":26,"at":1766620802.0686414,"input":{"type":"rated","action":"a25","rating":{"f":85,"c":60,"l":90}},"steps":[{"rule":"yellow","stage":"polish","to":"CALIBRATING","set":{"action":null,"rating":{"f":85,"c":60,"l":90}}},{"rule":"calibration_started","stage":"polish","to":"CALIBRATING","set":{"action":{"id":"a26","role":"fork","gate":"french"}}}],"hash":"1f62c09d85fb5b1849367a68c8bdfa06"}');
INSERT INTO public.fsm_log VALUES (1, 27, '{"seq":27,"at":1766620802.0686414,"input":{"type":"produced","action":"a26","value":"fine"},"steps":[{"rule":"fork_received","stage":"polish","to":"CALIBRATING","set":{"action":null,"forks":{"french":27}}},{"rule":"passed","stage":"polish","to":"DONE","set":{"outcome":"passed"}},{"rule":"approval_before","stage":"publish","to":"ESCALATED","set":{"stop":{"id":"e27","rule":"approval_before","origin":"PENDING","state":"ESCALATED","kind":"approval_blocked","signal":"APPROVAL_REQUIRED","to":"user","reason":"the stage waits for approval to start","cause":"approval","protected":true}}}],"hash":"e3785fab28ae078383b7054222e2b81a"}');
INSERT INTO public.fsm_log VALUES (2, 1, '{"format":2,"rulebook":2,"seq":1,"at":1766620802.0686414,"owner":"host","input":{"type":"started","run_id":"crashed","plan":{"name":"single","stages":[{"name":"draft","run":"work"}],"policy":{"mode":"standard","max_attempts":3,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":8,"recipes":{}}},"inputs":{}},"steps":[{"rule":"attempt_started","stage":"draft","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a1","role":"work"}}}],"hash":"a3ed64f366907cb4e35c2c74bb0a1d0e"}');
INSERT INTO public.fsm_log VALUES (3, 1, '{"format":2,"rulebook":2,"seq":1,"at":1766620802.0686414,"input":{"type":"started","run_id":"answered","plan":{"name":"single","stages":[{"name":"draft","run":"work"}],"policy":{"mode":"standard","max_attempts":3,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":8,"recipes":{}}},"inputs":{}},"steps":[{"rule":"attempt_started","stage":"draft","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a1","role":"work"}}}],"hash":"00563cc8eeb392aea99fcea3f5fc7ecc"}');
INSERT INTO public.fsm_log VALUES (3, 2, '{"seq":2,"at":1766620802.0686414,"input":{"type":"failed","action":"a1","failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"draft","to":"PENDING","set":{"action":null,"feedback":"attempt 1 failed","edition":1,"kinds":{"logic":1},"approach_index":1,"tactic":"constrain"},"failure":{"kind":"logic","reason":"attempt 1 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"draft","to":"RUNNING","set":{"attempt":2,"spent":2,"used_index":1,"action":{"id":"a2","role":"work"}}}],"hash":"d4d742d69fc128b502c14809e9caf204"}');
INSERT INTO public.fsm_log VALUES (3, 3, '{"seq":3,"at":1766620802.0686414,"input":{"type":"failed","action":"a2","failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"retry","stage":"draft","to":"PENDING","set":{"action":null,"feedback":"attempt 2 failed","edition":2,"kinds":{"logic":2},"approach_index":2,"tactic":"restructure"},"failure":{"kind":"logic","reason":"attempt 2 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},{"rule":"attempt_started","stage":"draft","to":"RUNNING","set":{"attempt":3,"spent":3,"used_index":2,"action":{"id":"a3","role":"work"}}}],"hash":"ae99b06b5adf863684d3b2ee53a89a9f"}');
INSERT INTO public.fsm_log VALUES (3, 4, '{"seq":4,"at":1766620802.0686414,"input":{"type":"failed","action":"a3","failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"attempts_spent","stage":"draft","to":"BLOCKED","set":{"action":null,"feedback":"attempt 3 failed","stop":{"id":"e4","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 3 failed"},"gave_up":true},"failure":{"kind":"logic","reason":"attempt 3 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}}],"hash":"ba4894f974c21de4edc0054f5601c6b1"}');
INSERT INTO public.fsm_log VALUES (3, 5, '{"seq":5,"at":1766620802.0686414,"input":{"type":"answered","choice":"accept","has_value":true,"value":{"by":"hand"}},"steps":[{"rule":"accepted","stage":"draft","to":"DONE","set":{"output":5,"outcome":"accepted","stop":null}}],"hash":"ac29c0e55f9421ea615e601de8a0fc45"}');
INSERT INTO public.fsm_log VALUES (3, 6, '{"seq":6,"at":1766620802.0686414,"input":{"type":"rolledback","stage":"draft","note":"once more"},"steps":[{"rule":"reopened","stage":"draft","to":"PENDING","set":{"outcome":null,"spent":0,"kinds":{},"round":2,"edition":3,"output":null,"tactic":"enhance","feedback":"once more"}}],"hash":"edc4f76e920eff1fc96990b4bb036736"}');
INSERT INTO public.fsm_log VALUES (3, 7, '{"seq":7,"at":1766620802.0686414,"input":{"type":"changed","edit":{"policy":{"mode":"standard","max_attempts":1,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":8,"recipes":{}}}},"steps":[],"hash":"f38e395ac70b9586bc4d974e0f4ddb6a"}');
INSERT INTO public.fsm_log VALUES (3, 9, '{"seq":9,"at":1766620802.0686414,"input":{"type":"failed","action":"a4","failure":{"kind":"logic","reason":"attempt 4 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}},"steps":[{"rule":"attempts_spent","stage":"draft","to":"BLOCKED","set":{"action":null,"feedback":"attempt 4 failed","stop":{"id":"e9","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 4 failed"}},"failure":{"kind":"logic","reason":"attempt 4 failed","rule":"declared","traceback":"  File \"work.py\", line 1, in work\nStageError"}}],"hash":"5f9b782c6248eb17dee3ea485125952b"}');
INSERT INTO public.fsm_log VALUES (3, 10, '{"seq":10,"at":1766620802.0686414,"input":{"type":"answered","choice":"abort"},"steps":[{"rule":"aborted","stage":"draft","to":"BLOCKED","set":{"stop":{"id":"e9","rule":"attempts_spent","origin":"RUNNING","state":"BLOCKED","kind":"logic","signal":"ATTEMPTS_EXHAUSTED","to":"team_lead","reason":"attempt 4 failed","protected":true},"aborted":true}}],"hash":"1f1a68a464a0e23d5bc4e5caca631e01"}');
INSERT INTO public.fsm_summaries OVERRIDING SYSTEM VALUE VALUES (1, 'report', 'report', 'escalated', 27, 1766620800, 1766620802.0686414, 'publish', 'approval_blocked', 'APPROVAL_REQUIRED', 'the stage waits for approval to start', NULL, NULL, 0, NULL, 1766620802.0686414, 27, DEFAULT);
INSERT INTO public.fsm_summaries OVERRIDING SYSTEM VALUE VALUES (2, 'crashed', 'single', 'running', 1, 1766620802.0686414, 1766620802.0686414, 'draft', NULL, NULL, '', 'hosted', NULL, 0, NULL, 1766620802.0686414, 1, DEFAULT);
INSERT INTO public.fsm_summaries OVERRIDING SYSTEM VALUE VALUES (3, 'answered', 'single', 'aborted', 10, 1766620802.0686414, 1766620802.0686414, 'draft', 'logic', 'ATTEMPTS_EXHAUSTED', 'attempt 4 failed', NULL, NULL, 0, NULL, 1766620802.0686414, 10, DEFAULT);
SELECT pg_catalog.setval('public.fsm_summaries_id_seq', 3, true);
ALTER TABLE ONLY public.fsm_holds
    ADD CONSTRAINT fsm_holds_pkey PRIMARY KEY (lock);
ALTER TABLE ONLY public.fsm_log
    ADD CONSTRAINT fsm_log_pkey PRIMARY KEY (run, seq);
ALTER TABLE ONLY public.fsm_records
    ADD CONSTRAINT fsm_records_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.fsm_summaries
    ADD CONSTRAINT fsm_summaries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.fsm_summaries
    ADD CONSTRAINT fsm_summaries_run_id_key UNIQUE (run_id);
CREATE INDEX fsm_summaries_by_activity ON public.fsm_summaries USING btree (activity, started) WHERE (activity IS NOT NULL);
CREATE INDEX fsm_summaries_by_due ON public.fsm_summaries USING btree (wakes_at) WHERE (wakes_at IS NOT NULL);
CREATE INDEX fsm_summaries_by_kind ON public.fsm_summaries USING btree (kind, started) WHERE (kind IS NOT NULL);
CREATE INDEX fsm_summaries_by_service ON public.fsm_summaries USING btree (service, settled) WHERE (service IS NOT NULL);
CREATE INDEX fsm_summaries_by_signal ON public.fsm_summaries USING btree (signal, started) WHERE (signal IS NOT NULL);
CREATE INDEX fsm_summaries_by_since ON public.fsm_summaries USING btree (settled);
CREATE INDEX fsm_summaries_by_stale ON public.fsm_summaries USING btree (id) WHERE stale;
CREATE INDEX fsm_summaries_by_status ON public.fsm_summaries USING btree (status, started);
CREATE INDEX fsm_summaries_by_workflow ON public.fsm_summaries USING btree (workflow, started);
ALTER TABLE ONLY public.fsm_log
    ADD CONSTRAINT fsm_log_run_fkey FOREIGN KEY (run) REFERENCES public.fsm_summaries(id) ON DELETE CASCADE;
