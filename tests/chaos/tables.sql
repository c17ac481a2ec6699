-- What the workload's transactions write. Nothing here is unique, so a repeat shows.
CREATE SCHEMA chaos;
CREATE TABLE chaos.booking (label text NOT NULL);
CREATE TABLE chaos.till AS SELECT number, 0 AS total FROM generate_series(0, 39) AS number;
ALTER TABLE chaos.till ADD PRIMARY KEY (number);
