BEGIN TRANSACTION;
CREATE TABLE edits (
    number INTEGER PRIMARY KEY, time TEXT NOT NULL, tool TEXT NOT NULL, episode TEXT, reverts INTEGER,
    old_name TEXT, old_file TEXT, old_text TEXT, new_name TEXT, new_file TEXT, new_text TEXT,
    error TEXT, pending INTEGER NOT NULL
);
INSERT INTO "edits" VALUES(1,'2026-12-25T19:14:26+00:00','insert_skill','first',NULL,NULL,NULL,NULL,'heat-food','heat-food/SKILL.md','---
name: heat-food
description: Use when heating food
---
Put it in the microwave.
',NULL,1);
CREATE TABLE episodes (
    position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL, time TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'queued', success INTEGER, error TEXT, report TEXT
);
INSERT INTO "episodes" VALUES(1,'first','2026-12-25T19:14:26+00:00','done',1,NULL,'{"messages": [{"role": "user", "content": "heat an egg"}], "success": true}');
INSERT INTO "episodes" VALUES(2,'waiting','2026-12-25T19:14:26+00:00','queued',NULL,NULL,'{"messages": [{"role": "user", "content": "heat an egg"}], "success": true}');
CREATE TABLE uses (name TEXT PRIMARY KEY, uses INTEGER NOT NULL, successes INTEGER NOT NULL);
CREATE INDEX episodes_by_status ON episodes (status, position);
CREATE INDEX edits_by_episode ON edits (episode);
CREATE INDEX edits_pending ON edits (number) WHERE pending;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('episodes',2);
COMMIT;
PRAGMA user_version = 1;
