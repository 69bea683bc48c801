BEGIN TRANSACTION;
CREATE TABLE edits (
    number INTEGER PRIMARY KEY, time TEXT NOT NULL, tool TEXT NOT NULL, episode TEXT, reverts INTEGER,
    old_name TEXT, old_file TEXT, old_text TEXT, new_name TEXT, new_file TEXT, new_text TEXT,
    error TEXT, pending INTEGER NOT NULL
);
INSERT INTO "edits" VALUES(1,'2026-12-29T17:43:36+00:00','insert_skill','first',NULL,NULL,NULL,NULL,'heat','heat/SKILL.md','---
name: heat
description: Use when heating food
---
Put it in the microwave.
',NULL,0);
INSERT INTO "edits" VALUES(2,'2026-12-29T17:43:36+00:00','insert_skill','first',NULL,NULL,NULL,NULL,'wash','wash/SKILL.md','---
name: wash
description: Use for mugs
---
Rinse.
',NULL,0);
INSERT INTO "edits" VALUES(3,'2026-12-29T17:43:36+00:00','delete_skill','first',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'there is no skill ''absent''',0);
INSERT INTO "edits" VALUES(4,'2026-12-29T17:43:36+00:00','update_skill','renames',NULL,'heat','heat/SKILL.md','---
name: heat
description: Use when heating food
---
Put it in the microwave.
','heat-food','heat-food/SKILL.md','---
name: heat-food
description: Use when heating food
---
Microwave it for a minute.
',NULL,0);
INSERT INTO "edits" VALUES(5,'2026-12-29T17:43:36+00:00','delete_skill','deletes',NULL,'wash','wash/SKILL.md','---
name: wash
description: Use for mugs
---
Rinse.
',NULL,NULL,NULL,NULL,0);
INSERT INTO "edits" VALUES(6,'2026-12-29T17:43:36+00:00','revert',NULL,5,NULL,NULL,NULL,'wash','wash/SKILL.md','---
name: wash
description: Use for mugs
---
Rinse.
',NULL,0);
INSERT INTO "edits" VALUES(7,'2026-12-29T17:43:36+00:00','insert_skill','erased',NULL,NULL,NULL,NULL,'cool','cool/SKILL.md','---
name: cool
description: Use when cooling drinks
---
Use the fridge.
',NULL,0);
INSERT INTO "edits" VALUES(8,'2026-12-29T17:43:36+00:00','delete_skill','retires',NULL,'cool','cool/SKILL.md','---
name: cool
description: Use when cooling drinks
---
Use the fridge.
',NULL,NULL,NULL,NULL,0);
INSERT INTO "edits" VALUES(9,'2026-12-29T17:43:36+00:00','update_skill','half-made',NULL,'wash','wash/SKILL.md','---
name: wash
description: Use for mugs
---
Rinse.
','wash','wash/SKILL.md','---
name: wash
description: Use for mugs
---
Rinse, then dry.
',NULL,1);
CREATE TABLE episodes (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, time TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued', success INTEGER, error TEXT, report TEXT
);
INSERT INTO "episodes" VALUES(1,'first','2026-12-29T17:43:36+00:00','done',1,NULL,'{"id":"first","messages":[{"role":"user","content":"heat an egg"},{"role":"assistant","content":"microwave"}],"success":true,"recall_id":"r1"}');
INSERT INTO "episodes" VALUES(2,'renames','2026-12-29T17:43:36+00:00','done',1,NULL,'{"id":"renames","messages":[{"role":"user","content":"heating food"},{"role":"assistant","content":"microwave"}],"success":true,"recall_id":"r1.heat"}');
INSERT INTO "episodes" VALUES(3,'judged','2026-12-29T17:43:36+00:00','done',0,NULL,'{"id":"judged","messages":[{"role":"user","content":"heating food again"},{"role":"assistant","content":"microwave"}],"recall_id":"r1.heat-food"}');
INSERT INTO "episodes" VALUES(4,'deletes','2026-12-29T17:43:36+00:00','done',0,NULL,'{"id":"deletes","messages":[{"role":"user","content":"mugs"},{"role":"assistant","content":"microwave"}],"success":false,"recall_id":"r1.wash"}');
INSERT INTO "episodes" VALUES(5,'fails','2026-12-29T17:43:36+00:00','failed',NULL,'RuntimeError(''bug'')','{"id":"fails","messages":[{"role":"user","content":"anything"},{"role":"assistant","content":"microwave"}],"success":true,"recall_id":"r1"}');
INSERT INTO "episodes" VALUES(6,'erased','2026-12-29T17:43:36+00:00','done',1,NULL,NULL);
INSERT INTO "episodes" VALUES(7,'retires','2026-12-29T17:43:36+00:00','done',1,NULL,'{"id":"retires","messages":[{"role":"user","content":"cooling drinks"},{"role":"assistant","content":"microwave"}],"success":true,"recall_id":"r1.cool"}');
INSERT INTO "episodes" VALUES(8,'half-made','2026-12-29T17:43:36+00:00','done',1,NULL,'{"id":"half-made","messages":[{"role":"user","content":"mugs"},{"role":"assistant","content":"microwave"}],"success":true,"recall_id":"r1.wash"}');
INSERT INTO "episodes" VALUES(9,'waiting','2026-12-29T17:43:36+00:00','queued',NULL,NULL,'{"id":"waiting","messages":[{"role":"user","content":"heating food later"},{"role":"assistant","content":"microwave"}],"success":false,"recall_id":"r1.heat-food"}');
CREATE TABLE uses (name TEXT PRIMARY KEY, uses INTEGER NOT NULL, successes INTEGER NOT NULL);
INSERT INTO "uses" VALUES('heat-food',3,2);
INSERT INTO "uses" VALUES('wash',2,1);
INSERT INTO "uses" VALUES('cool',1,1);
CREATE INDEX episodes_by_status ON episodes (status, position);
CREATE INDEX edits_by_episode ON edits (episode);
CREATE INDEX edits_pending ON edits (number) WHERE pending;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('episodes',9);
COMMIT;
PRAGMA user_version = 1;
