# Fit each table of (flips, heads, coins) with deconvolveR, at several settings.
# Writes the weights on 100 evenly spaced biases.
library(deconvolveR)
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
biases <- (1:100 - 0.5) / 100
settings <- list(c(5, 1), c(10, 1), c(10, 0.1), c(20, 1))
fit <- function(part, setting) {
  splines <- scale(splines::ns(biases, setting[1]), scale = FALSE)
  splines <- apply(splines, 2, function(x) x / sqrt(sum(x^2)))
  likelihood <- sapply(biases, function(p) dbinom(part$heads, part$flips, p))
  found <- suppressWarnings(
    deconv(biases, y = part$coins, Q = splines, P = likelihood, c0 = setting[2])
  )
  data.frame(
    table = part$table[1],
    setting = sprintf("deconvolveR, df %g, c0 %g", setting[1], setting[2]),
    bias = biases,
    weight = found$stats[, "g"]
  )
}
results <- list()
for (part in split(rows, rows$table)) {
  for (setting in settings) {
    results[[length(results) + 1]] <- tryCatch(fit(part, setting), error = function(e) NULL)
  }
}
write.csv(do.call(rbind, results), arguments[2], row.names = FALSE)
