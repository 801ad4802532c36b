# Fit a CSV of (successes, trials) with mixsqp on 301 biases, equal rows merged.
# Prints the seconds taken, likelihood matrix included, and the mean log-likelihood.
# Give R an optimised BLAS, such as OpenBLAS.
library(mixsqp)
coins <- read.csv(commandArgs(trailingOnly = TRUE)[1])
seconds <- system.time({
  keys <- paste(coins$successes, coins$trials)
  distinct <- coins[!duplicated(keys), ]
  weights <- tabulate(match(keys, unique(keys))) / length(keys)
  likelihood <- sapply(
    seq(0, 1, length.out = 301),
    function(bias) dbinom(distinct$successes, distinct$trials, bias)
  )
  fit <- mixsqp(likelihood, weights, control = list(verbose = FALSE))
})[["elapsed"]]
cat(seconds, format(sum(weights * log(likelihood %*% fit$x)), digits = 12), "\n")
