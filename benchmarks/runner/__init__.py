"""One trial, from a frozen plan to a spool on local disk. Knows no database."""
