# For each table of (successes, trials), pick the rows above its threshold with ashr.
# Effects are differences in arcsin(sqrt(rate)), whose standard error is known. Rows are
# taken while their mean probability of not being above stays within the level.
library(ashr)
arguments <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(arguments[1])
pick <- function(part, shape) {
  angle <- asin(sqrt((part$successes + 0.25) / (part$trials + 0.5)))
  effect <- angle - asin(sqrt(part$threshold))
  fit <- ash(effect, 0.5 / sqrt(part$trials), mixcompdist = shape)
  false <- 1 - get_pp(fit)
  sorted <- sort(false)
  over <- sorted[cumsum(sorted) / seq_along(sorted) > as.numeric(arguments[3])]
  false < min(over, Inf)
}
run <- function(shape) unsplit(lapply(split(rows, rows$table), pick, shape), rows$table)
result <- data.frame(ashr = run("uniform"), ashr_asymmetric = run("halfuniform"))
write.csv(result, arguments[2], row.names = FALSE)
