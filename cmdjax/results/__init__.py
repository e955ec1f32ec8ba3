"""A fit's results: the verdict, the tables, the plots and the files."""
