-- The runs of tests/support/left_open.py, as release b23ff89 stored them in PostgreSQL 15.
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
INSERT INTO public.fsm_log VALUES (1, 1, '{"format":2,"rulebook":2,"seq":1,"at":1766620800.0,"input":{"type":"started","run_id":"retry","plan":{"name":"shop","stages":[{"name":"work","run":"busy_at_first"}],"policy":{"mode":"standard","max_attempts":3,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":1,"recipes":{}}},"inputs":{}},"steps":[{"rule":"attempt_started","stage":"work","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a1","role":"work"}}}],"hash":"9310d66f9e897c1cb2874098711bb7bc"}');
INSERT INTO public.fsm_log VALUES (1, 2, '{"seq":2,"at":1766620800.0,"input":{"type":"stepped","action":"a1","call":"8fbf721ae0a4d7ead55798b1.0","name":"ask","value":"ask why","position":1},"steps":[{"rule":"step_finished","stage":"work","to":"RUNNING"}],"hash":"41134b846d8da7a86a31aa6b260e8049"}');
INSERT INTO public.fsm_log VALUES (1, 3, '{"seq":3,"at":1766620800.0,"input":{"type":"effect_begun","action":"a1","call":"194afd244d677a39f1106e85.0","name":"email","summary":"email(to=''ann'')","module":"support.cut_short"},"steps":[{"rule":"effect_begun","stage":"work","to":"RUNNING"}],"hash":"4baa619dbde628a5b321e8d92e7a17d1"}');
INSERT INTO public.fsm_log VALUES (1, 4, '{"seq":4,"at":1766620800.0,"input":{"type":"effect_ended","action":"a1","call":"194afd244d677a39f1106e85.0","value":"email ann","position":2},"steps":[{"rule":"effect_ended","stage":"work","to":"RUNNING"}],"hash":"ef08e5db310120cedb7447d4769c89ec"}');
INSERT INTO public.fsm_log VALUES (1, 5, '{"seq":5,"at":1766620800.0,"input":{"type":"failed","action":"a1","failure":{"kind":"transient","reason":"the carrier is busy","rule":"declared","retry_after":120.0,"traceback":"  File \"work.py\", line 1\nStageError"}},"steps":[{"rule":"progress_kept","stage":"work","to":"PENDING","set":{"action":{"id":"a2","role":"wait","until":1766620925.336675},"due":"resume"},"failure":{"kind":"transient","reason":"the carrier is busy","rule":"declared","retry_after":120.0,"traceback":"  File \"work.py\", line 1\nStageError"}}],"hash":"6291a67588d487b7dc80c81f163f98de"}');
INSERT INTO public.fsm_log VALUES (2, 1, '{"format":2,"rulebook":2,"seq":1,"at":1766620800.0,"input":{"type":"started","run_id":"outage","plan":{"name":"shop","stages":[{"name":"work","run":"in_an_outage","uses":{"name":"carrier","per_minute":60.0}}],"policy":{"mode":"standard","max_attempts":3,"wait":2.0,"max_wait":300.0,"revise_yellow":false,"expert_review_after":null,"verify_budget":null,"review_budget":null,"green_from":70,"yellow_from":50,"max_parallel":1,"recipes":{}}},"inputs":{}},"steps":[{"rule":"attempt_started","stage":"work","to":"RUNNING","set":{"attempt":1,"spent":1,"action":{"id":"a1","role":"work"}}}],"hash":"2b22504ef8a164616ae1301e5289a933"}');
INSERT INTO public.fsm_log VALUES (2, 2, '{"seq":2,"at":1766620800.0,"input":{"type":"effect_begun","action":"a1","call":"194afd244d677a39f1106e85.0","name":"email","summary":"email(to=''ann'')","module":"support.cut_short"},"steps":[{"rule":"effect_begun","stage":"work","to":"RUNNING"}],"hash":"fe3df945811e811ea9ef301fed86f5cf"}');
INSERT INTO public.fsm_log VALUES (2, 3, '{"seq":3,"at":1766620800.0,"input":{"type":"effect_ended","action":"a1","call":"194afd244d677a39f1106e85.0","value":"email ann","position":1},"steps":[{"rule":"effect_ended","stage":"work","to":"RUNNING"}],"hash":"c64f20430d90d699f3046f4c2d01d253"}');
INSERT INTO public.fsm_log VALUES (2, 4, '{"seq":4,"at":1766620800.0,"input":{"type":"failed","action":"a1","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}},"steps":[{"rule":"progress_kept","stage":"work","to":"PENDING","set":{"action":{"id":"a2","role":"wait","until":1766620802.10932},"due":"resume"},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"470bcdaa0f62c6605b7b68717f35cb4e"}');
INSERT INTO public.fsm_log VALUES (2, 5, '{"seq":5,"at":1766620802.10932,"input":{"type":"waited","action":"a2"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_resumed","stage":"work","to":"RUNNING","set":{"action":{"id":"a3","role":"work"}}}],"hash":"aeddfeaf6406403e87ade30e28434f45"}');
INSERT INTO public.fsm_log VALUES (2, 6, '{"seq":6,"at":1766620802.10932,"input":{"type":"failed","action":"a3","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}},"steps":[{"rule":"retry_after_wait","stage":"work","to":"PENDING","set":{"action":{"id":"a4","role":"wait","until":1766620804.2186399},"due":"attempt","kinds":{"transient":1},"tactic":"extend_timeout","extended":true},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"156d70470aa42772bc0e2fede8f43a5c"}');
INSERT INTO public.fsm_log VALUES (2, 7, '{"seq":7,"at":1766620804.2186399,"input":{"type":"waited","action":"a4"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_started","stage":"work","to":"RUNNING","set":{"attempt":2,"spent":2,"action":{"id":"a5","role":"work"}}}],"hash":"b12eda0ae8ab23d096597e4bfac2f161"}');
INSERT INTO public.fsm_log VALUES (2, 8, '{"seq":8,"at":1766620804.2186399,"input":{"type":"failed","action":"a5","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}},"steps":[{"rule":"retry_after_wait","stage":"work","to":"PENDING","set":{"action":{"id":"a6","role":"wait","until":1766620812.7811418},"kinds":{"transient":2},"tactic":"alternative_invocation"},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"1fe465619278ae9ac3a44ea230c7dad5"}');
INSERT INTO public.fsm_log VALUES (2, 9, '{"seq":9,"at":1766620812.7811418,"input":{"type":"waited","action":"a6"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_started","stage":"work","to":"RUNNING","set":{"attempt":3,"spent":3,"action":{"id":"a7","role":"work"}}}],"hash":"57508ac77f86f979d844d86e55c9b044"}');
INSERT INTO public.fsm_log VALUES (2, 10, '{"seq":10,"at":1766620812.7811418,"input":{"type":"failed","action":"a7","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"},"holdup":{"service":{"name":"carrier","per_minute":60.0},"until":1766620819.1717126,"since":1766620800.0,"forgiven":3,"alone":true}},"steps":[{"rule":"service_awaited","stage":"work","to":"PENDING","set":{"action":{"id":"a8","role":"wait","until":1766620819.1717126},"kinds":{},"spent":1,"held":{"service":{"name":"carrier","per_minute":60.0},"since":1766620812.7811418,"latest":1766707212.7811418},"due":"resume"},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"d90cd9a03d1a5d6271633b72732a504c"}');
INSERT INTO public.fsm_log VALUES (2, 11, '{"seq":11,"at":1766620819.1717126,"input":{"type":"waited","action":"a8"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_resumed","stage":"work","to":"RUNNING","set":{"action":{"id":"a9","role":"work"}}}],"hash":"6192b7c3c34ac5fdec75fc36985f9510"}');
INSERT INTO public.fsm_log VALUES (2, 12, '{"seq":12,"at":1766620819.1717126,"input":{"type":"failed","action":"a9","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"},"holdup":{"service":{"name":"carrier","per_minute":60.0},"until":1766620828.7575688,"since":1766620800.0,"alone":true}},"steps":[{"rule":"service_awaited","stage":"work","to":"PENDING","set":{"action":{"id":"a10","role":"wait","until":1766620828.7575688}},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"389a1f57e7b2a09920b664aa104c2ffb"}');
INSERT INTO public.fsm_log VALUES (2, 13, '{"seq":13,"at":1766620828.7575688,"input":{"type":"waited","action":"a10"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_resumed","stage":"work","to":"RUNNING","set":{"action":{"id":"a11","role":"work"}}}],"hash":"8297d5f4e3196bdc8380c8a30cabff20"}');
INSERT INTO public.fsm_log VALUES (2, 14, '{"seq":14,"at":1766620828.7575688,"input":{"type":"failed","action":"a11","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"},"holdup":{"service":{"name":"carrier","per_minute":60.0},"until":1766620843.1363533,"since":1766620800.0,"alone":true}},"steps":[{"rule":"service_awaited","stage":"work","to":"PENDING","set":{"action":{"id":"a12","role":"wait","until":1766620843.1363533}},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"1153f146ead76a145cad9c790833f3a5"}');
INSERT INTO public.fsm_log VALUES (2, 15, '{"seq":15,"at":1766620843.1363533,"input":{"type":"waited","action":"a12"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_resumed","stage":"work","to":"RUNNING","set":{"action":{"id":"a13","role":"work"}}}],"hash":"125caf60e85a6ca25eaa72169d7de0b6"}');
INSERT INTO public.fsm_log VALUES (2, 16, '{"seq":16,"at":1766620843.1363533,"input":{"type":"failed","action":"a13","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"},"holdup":{"service":{"name":"carrier","per_minute":60.0},"until":1766620864.7045298,"since":1766620800.0,"alone":true}},"steps":[{"rule":"service_awaited","stage":"work","to":"PENDING","set":{"action":{"id":"a14","role":"wait","until":1766620864.7045298}},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"d2a85a61026aa7240ab829c6342cc6d7"}');
INSERT INTO public.fsm_log VALUES (2, 17, '{"seq":17,"at":1766620864.7045298,"input":{"type":"waited","action":"a14"},"steps":[{"rule":"wait_over","stage":"work","to":"PENDING","set":{"action":null}},{"rule":"attempt_resumed","stage":"work","to":"RUNNING","set":{"action":{"id":"a15","role":"work"}}}],"hash":"c833372900df0821482889cbcaaa82b3"}');
INSERT INTO public.fsm_log VALUES (2, 18, '{"seq":18,"at":1766620864.7045298,"input":{"type":"failed","action":"a15","failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"},"holdup":{"service":{"name":"carrier","per_minute":60.0},"until":1766620897.0567946,"since":1766620800.0,"alone":true}},"steps":[{"rule":"service_awaited","stage":"work","to":"PENDING","set":{"action":{"id":"a16","role":"wait","until":1766620897.0567946}},"failure":{"kind":"transient","reason":"RuntimeError: HTTP 503 Service Unavailable","rule":"http-busy","traceback":"  File \"work.py\", line 1\nRuntimeError"}}],"hash":"8e6f2ed4b471d7121b888817f93270df"}');
INSERT INTO public.fsm_records VALUES ('\x736572766963652063617272696572', '\x7b22697373756564223a382c22736572766564223a302c22756e6465725f776179223a7b7d2c226d61785f706172616c6c656c223a6e756c6c2c2277696e646f77223a31362c226c6173745f6174223a313736363632303836342e373034353239382c226e6578745f6174223a313736363632303836352e373034353239382c22676170223a312e302c226c6f6164223a312e3030303030303030303432393539362c2270616365223a6e756c6c2c22736c6f776564223a302c22736c6f7765645f6174223a302e302c2273696e6365223a313736363632303830302e302c2273696e63655f7475726e223a312c227769746e6573736573223a5b223561623961356666346535623866636462633039323437396462636539383536225d2c2273747265616b73223a7b223561623961356666346535623866636462633039323437396462636539383536223a5b312c313736363632303830302e302c382c302c302c385d7d2c22646f776e223a66616c73652c2270726f6265223a6e756c6c2c2270726f62655f6174223a302e302c226261636b223a302c22666c756b6573223a302e307d', 'e42290392cd54be9b51021daa9036f2f');
INSERT INTO public.fsm_summaries OVERRIDING SYSTEM VALUE VALUES (1, 'retry', 'shop', 'running', 5, 1766620800, 1766620800, 'work', NULL, NULL, '', 'waiting', NULL, 0, 1766620925.336675, 1766620800, 5, DEFAULT);
INSERT INTO public.fsm_summaries OVERRIDING SYSTEM VALUE VALUES (2, 'outage', 'shop', 'running', 18, 1766620800, 1766620864.7045298, 'work', NULL, NULL, '', 'waiting', NULL, 0, 1766620897.0567946, 1766620864.7045298, 18, DEFAULT);
SELECT pg_catalog.setval('public.fsm_summaries_id_seq', 2, true);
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
