-- "ILGA", which tells this file from other programs' databases.
PRAGMA application_id = 0x494c4741;
