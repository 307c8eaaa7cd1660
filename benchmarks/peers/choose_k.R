# Rscript choose_k.R TABLE.csv LARGEST_K: each method's clusters as CSV. Text columns are labels.
suppressMessages({library(cluster); library(mclust)})
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], stringsAsFactors = TRUE)
largest <- as.integer(arguments[2])
set.seed(1)
numbers <- scale(model.matrix(~ ., table)[, -1])
by_silhouette <- function(partition, distances) {
  found <- lapply(2:largest, partition)
  found[[which.max(sapply(found, function(clusters) mean(silhouette(clusters, distances)[, 3])))]]
}
gower <- suppressWarnings(daisy(table, "gower"))
write.csv(data.frame(
  kmeans = by_silhouette(function(k) kmeans(numbers, k, nstart = 10, iter.max = 50)$cluster, dist(numbers)),
  pam = by_silhouette(function(k) pam(gower, k, cluster.only = TRUE, variant = "faster"), gower),
  mclust = Mclust(numbers, G = 1:largest, verbose = FALSE)$classification
), stdout(), row.names = FALSE)
