"""From bytes to cells, with a file for each format. A file that is read whole is one piece."""
