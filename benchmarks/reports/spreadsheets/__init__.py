"""Results as xlsx and CSV. Importing its modules loads pandas and openpyxl, which is slow."""
