# Fit a CSV of (successes, trials) with mixsqp on 301 biases.
# Prints the seconds taken, likelihood matrix included, and the mean log-likelihood.
library(mixsqp)
coins <- read.csv(commandArgs(trailingOnly = TRUE)[1])
seconds <- system.time({
  likelihood <- sapply(
    seq(0, 1, length.out = 301),
    function(bias) dbinom(coins$successes, coins$trials, bias)
  )
  fit <- mixsqp(likelihood, control = list(verbose = FALSE))
})[["elapsed"]]
cat(seconds, format(mean(log(likelihood %*% fit$x)), digits = 12), "\n")
