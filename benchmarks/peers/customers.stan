// The customers mixture, with every row's score in every cluster as one matrix product.
data {
  int rows, K, statistic_count;
  int amounts, hurdles, counts, flags, educations, statuses;
  // Columns in the order in which `natural` is stacked below. The hurdles are the last of the amounts.
  matrix[rows, statistic_count] statistics;
  vector[counts] log_mean_count;
}
parameters {
  simplex[K] share;
  row_vector[K] mu;
  row_vector<lower=0>[K] sigma;
  matrix<lower=0>[amounts, K] alpha, mean_amount;
  matrix<lower=0, upper=1>[hurdles, K] zero;
  matrix<lower=0>[counts, K] rate;
  matrix<lower=0, upper=1>[flags, K] p;
  column_stochastic_matrix[educations, K] education;
  column_stochastic_matrix[statuses, K] status;
}
model {
  row_vector[K] precision = inv_square(sigma);
  matrix[amounts, K] beta = alpha ./ mean_amount;
  row_vector[K] constant = log(share') - log(sigma) - 0.5 * square(mu) .* precision
    + ones_row_vector(hurdles) * log1m(zero) - ones_row_vector(counts) * rate + ones_row_vector(flags) * log1m(p);
  matrix[statistic_count, K] natural = append_row(
    append_row(
      append_row([constant, mu .* precision, -0.5 * precision], alpha .* log(beta) - lgamma(alpha)),
      append_row(-beta, alpha - 1)),
    append_row(
      append_row(logit(zero), log(rate)),
      append_row(logit(p), log(append_row(education, status)))));
  matrix[rows, K] score = statistics * natural;
  for (row in 1:rows) target += log_sum_exp(score[row]);

  share ~ dirichlet(rep_vector(4, K));
  mu ~ normal(0, 2);
  sigma ~ lognormal(0, 1);
  to_vector(alpha) ~ lognormal(0.5, 1.5);
  to_vector(mean_amount) ~ lognormal(0, 1.5);
  for (k in 1:K) rate[:, k] ~ lognormal(log_mean_count, 1.5);
}
