# Predict each row's rate from (successes, trials, test) with lme4: a random effect for
# the test and one for the arm, at the nAGQ given. Also writes the seconds taken.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
rows$arm <- seq_len(nrow(rows))
seconds <- system.time({
  fit <- glmer(
    cbind(successes, trials - successes) ~ 1 + (1 | test) + (1 | arm),
    rows, binomial,
    nAGQ = as.integer(arguments[3])
  )
  rate <- fitted(fit)
})[["elapsed"]]
write.csv(data.frame(rate, seconds), arguments[2], row.names = FALSE)
