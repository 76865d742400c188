"""searchenv in verl: `python -m searchenv_verl`, with verl's own arguments. Importing this loads no verl."""
