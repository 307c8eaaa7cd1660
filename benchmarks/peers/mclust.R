# Arguments: table of numbers, seed, output file.
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(mclust))
rows <- read.csv(arguments[1])
set.seed(as.integer(arguments[2]))
elapsed <- system.time(fit <- Mclust(rows, verbose = FALSE))[["elapsed"]]
writeLines(sprintf('{"seconds": %f, "k": %d}', elapsed, fit$G), arguments[3])
