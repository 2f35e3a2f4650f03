"""The only writers of the tables that several actors share, as verbs."""
