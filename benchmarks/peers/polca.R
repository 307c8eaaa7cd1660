# Arguments: table of level codes, K, starts, seed, output file.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(poLCA))
items <- read.csv(arguments[1])
model <- as.formula(sprintf("cbind(%s) ~ 1", paste(names(items), collapse = ", ")))
set.seed(as.integer(arguments[4]))
elapsed <- system.time(
  fit <- poLCA(model, items, nclass = as.integer(arguments[2]), nrep = as.integer(arguments[3]),
               na.rm = FALSE, calc.se = FALSE, verbose = FALSE)
)[["elapsed"]]
writeLines(sprintf('{"seconds": %f, "log_likelihood": %f}', elapsed, fit$llik), arguments[5])
