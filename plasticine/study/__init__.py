"""`plasticine sweep`: from a study file to finished runs and their report."""
