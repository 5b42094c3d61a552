"""Programs that run inside a stack. They import only the standard library and their framework."""
