"""`plasticine report`: tables, figures and a page."""
