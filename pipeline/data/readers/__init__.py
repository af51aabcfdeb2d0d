"""One module for each file format. A reader follows the layout that it is given."""
