# Simulates the CSV files in this folder, and records R's results on them in reference.json.
# Run it from this folder: Rscript make_reference.R (needs mirt, CDM, TAM and jsonlite).
suppressMessages(library(mirt))
set.seed(20270102)

binary <- function(logits, floor = 0) 1L * (matrix(runif(length(logits)), nrow(logits)) < floor + (1 - floor) * plogis(logits))
logits_of <- function(theta, slopes, intercepts) sweep(theta %*% t(slopes), 2, intercepts, "+")
keep <- function(responses, name) {
  colnames(responses) <- paste0("q", seq_len(ncol(responses)))
  write.csv(responses, paste0(name, ".csv"), row.names = FALSE, quote = FALSE, na = "")
  responses
}

plain <- keep(binary(logits_of(rnorm(1000), seq(0.7, 2, length.out = 12), sample(seq(-1.4, 1.4, length.out = 12)))), "binary")
guessed <- keep(binary(logits_of(rnorm(3000), seq(1.6, 2.4, length.out = 10), seq(-2, 0, length.out = 10)), 0.2), "guessing")
latent <- logits_of(rnorm(700), seq(0.9, 2, length.out = 7), seq(-0.5, 0.5, length.out = 7)) + rlogis(4900)
rated <- keep((latent > -1.5) + (latent > 0) + (latent > 1.6), "ratings")
gappy <- rated
gappy[runif(4900) < 0.15] <- NA
gappy <- keep(gappy, "ratings_missing")
theta <- matrix(rnorm(2400), ncol = 2) %*% chol(matrix(c(1, 0.4, 0.4, 1), 2))
pair <- keep(binary(logits_of(theta, kronecker(diag(2), seq(1.1, 1.9, length.out = 5)), seq(-1, 1, length.out = 10))), "two_factors")
weights <- round(runif(1000, 0.3, 3), 2)

run <- function(responses, model, type, ...) {
  mirt(responses, model, type, TOL = 1e-7, SE = TRUE, verbose = FALSE, technical = list(NCYCLES = 20000), ...)
}
describe <- function(fit, scored = TRUE) {
  items <- head(coef(fit, printSE = TRUE), -1)
  result <- list(
    loglik = extract.mirt(fit, "logLik"), n_params = extract.mirt(fit, "nest"),
    estimates = do.call(rbind, lapply(items, function(item) item[1, ])),
    errors = do.call(rbind, lapply(items, function(item) item[nrow(item), ])),
    covariance = coef(fit, simplify = TRUE)$cov
  )
  for (method in if (scored) c("EAP", "MAP", "WLE", "ML")) {
    result[[tolower(method)]] <- fscores(fit, method = method, full.scores.SE = TRUE)[1:40, ]
  }
  result
}
item_fit <- function(fit) {
  scores <- fscores(fit, method = "EAP")
  list(
    s_x2 = itemfit(fit, "S_X2")[, c("S_X2", "df.S_X2")],
    infit = itemfit(fit, "infit", Theta = scores)[, c("infit", "outfit")],
    bock = itemfit(fit, "X2", Theta = scores, group.bins = 10, group.fun = median, mincell.X2 = 0)$X2,
    theta = scores[, 1],
    m2 = as.list(M2(fit, type = if (max(extract.mirt(fit, "K")) > 2) "C2" else "M2")[, c("M2", "df", "RMSEA", "SRMSR")])
  )
}

fits <- list(
  rasch = run(plain, 1, "Rasch"), `2pl` = run(plain, 1, "2PL"), `3pl` = run(guessed, 1, "3PL"),
  grm = run(gappy, 1, "graded"), gpcm = run(gappy, 1, "gpcm"), pcm = run(gappy, 1, "Rasch")
)
reference <- lapply(fits, describe)
reference$rsm <- describe(run(gappy, 1, "rsm"), FALSE)
reference$difficulties <- t(sapply(head(coef(fits$`2pl`, IRTpars = TRUE, printSE = TRUE), -1), function(item) item[, "b"]))
reference$confirmatory <- describe(run(pair, mirt.model("A = 1-5\nB = 6-10\nCOV = A*B"), "2PL", quadpts = 41), FALSE)
reference$exploratory <- describe(run(pair, 2, "2PL", quadpts = 41), FALSE)
reference$weighted <- c(describe(run(plain, 1, "2PL", survey.weights = weights), FALSE), list(weights = weights))
reference$priors <- describe(run(plain, mirt.model("F = 1-12\nPRIOR = (1-12, a1, lnorm, 0, 0.3), (1-12, d, norm, 0, 1)"), "2PL"), FALSE)

long <- keep(binary(logits_of(rnorm(500), runif(40, 0.7, 2), rnorm(40))), "forty_items")
reference$item_fit <- list(`2pl` = item_fit(fits$`2pl`), grm = item_fit(run(rated, 1, "graded")), long = item_fit(run(long, 1, "2PL")))
suppressMessages(library(TAM))
tam <- tam.mml.2pl(plain, verbose = FALSE, control = list(nodes = seq(-6, 6, length.out = 61), conv = 1e-7, convD = 1e-8, maxiter = 5000))
reference$rmsd <- with(CDM::IRT.RMSD(tam), list(rmsd = RMSD$Group1, md = MD$Group1))
reference$versions <- sapply(c("mirt", "CDM", "TAM"), function(name) as.character(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(reference, "reference.json", digits = 7, auto_unbox = TRUE, na = "null", dataframe = "columns")
