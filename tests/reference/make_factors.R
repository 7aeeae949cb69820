# Simulates three_parts.csv, and records R's rotations, bifactor fit and fit indices in factors.json.
# Run it from this folder: Rscript make_factors.R (needs mirt, GPArotation, psych and jsonlite).
suppressMessages({library(mirt); library(GPArotation)})
set.seed(20270104)

loadings <- (kronecker(diag(6), rep(0.6, 5)) + rnorm(180, sd = 0.08)) %*% t(chol(0.3 + 0.7 * diag(6)))
rotated <- quartimin(loadings, eps = 1e-7, maxit = 20000)
orthogonal <- Varimax(loadings, eps = 1e-7, maxit = 20000)

part <- c(rep(1:2, each = 4), rep(NA, 3))
slopes <- cbind(seq(1, 2, length.out = 11), c(1.4, 0.8, 1.1, 1.5, rep(0, 7)), c(rep(0, 4), 1, 1.5, 0.9, 1.3, 0, 0, 0))
latent <- matrix(rnorm(3600), ncol = 3) %*% t(slopes) + rlogis(13200)
parts <- (latent > -1) + (latent > 1)
colnames(parts) <- c(paste0("a", 1:4), paste0("b", 1:4), paste0("c", 1:3))
write.csv(parts, "three_parts.csv", row.names = FALSE, quote = FALSE)
bifactor <- bfactor(parts, part, TOL = 1e-5, verbose = FALSE)
indices <- function(file, type) {
  fit <- mirt(read.csv(file), 1, TOL = 1e-6, verbose = FALSE)
  as.list(M2(fit, type = type)[c("M2", "CFI", "TLI")])
}

general <- psych::schmid(loadings %*% t(loadings) + diag(1 - rowSums(loadings^2)), 6)$sl[, "g"]
jsonlite::write_json(list(
  loadings = loadings, quartimin = unclass(rotated$loadings), phi = rotated$Phi,
  varimax = unclass(orthogonal$loadings), schmid_leiman = general,
  bifactor = list(loglik = extract.mirt(bifactor, "logLik"), n_params = extract.mirt(bifactor, "nest"),
                  slopes = coef(bifactor, simplify = TRUE)$items[, 1:3]),
  indices = list(two_factors = indices("two_factors.csv", "M2*"), three_parts = indices("three_parts.csv", "C2"))
), "factors.json", digits = 9, auto_unbox = TRUE)
