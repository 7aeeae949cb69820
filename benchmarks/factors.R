# Time one R program on bfi or srs22. Prints "result seconds".
# Usage: Rscript factors.R responses.csv program scale-of-each-item...
arguments <- commandArgs(trailingOnly = TRUE)
responses <- read.csv(arguments[1])
names(responses) <- paste0("i", seq_along(responses))
scales <- as.integer(arguments[-(1:2)])
members <- split(seq_along(scales), scales)
names(members) <- paste0("F", seq_along(members))
set.seed(1)

confirmatory <- mirt::mirt.model(paste(c(
  paste(names(members), "=", sapply(members, paste, collapse = ",")),
  paste("COV =", paste(names(members), collapse = "*"))
), collapse = "\n"))
syntax <- paste(names(members), "=~", sapply(members, function(m) paste0("i", m, collapse = " + ")), collapse = "\n")
programs <- list(
  mirt_exploratory = function() mirt::mirt(responses, length(members), method = "MHRM", verbose = FALSE),
  mirt_confirmatory = function() mirt::mirt(responses, confirmatory, method = "MHRM", verbose = FALSE),
  mirt_bifactor = function() mirt::bfactor(responses, scales, verbose = FALSE),
  psych = function() psych::fa(responses, length(members), cor = "poly"),
  lavaan = function() lavaan::cfa(syntax, responses, ordered = TRUE, estimator = "WLSMV", missing = "pairwise")
)
invisible(lapply(c("psych", "GPArotation", "lavaan"), loadNamespace))
cat(sprintf("result %.3f\n", system.time(suppressMessages(suppressWarnings(programs[[arguments[2]]]())))[["elapsed"]]))
