"""RooFit's graph of functions and pdfs with the meaning that ROOT gives it, which HS3 and RooWorkspaces share."""
