# Writes reference.json: mgcv's fits to small simulated data, for every family.
# Run from this folder: Rscript reference.R
suppressMessages(library(mgcv))
set.seed(7)
n <- 30
x <- runif(n)
mu <- exp(1 + sin(3 * x))
p <- plogis(2 * x - 1)
d <- data.frame(
  x = x,
  w = round(runif(n, 0.6, 3), 2),
  exposure = round(runif(n, 0, 0.3), 2),
  real = round(mu + 0.4 * rt(n, 3), 3),
  positive = round(rgamma(n, 5, 5 / mu), 3),
  count = rnbinom(n, mu = mu, size = 3),
  amount = round(rTweedie(mu / 4, 1.4, 1.5), 3),
  binary = rbinom(n, 1, p),
  trials = sample(3:9, n, TRUE),
  share = round(rbeta(n, 8 * p, 8 * (1 - p)), 4),
  rank = cut(3 * x + rlogis(n), c(-Inf, 0.5, 1.5, 2.5, Inf), labels = FALSE),
  class = sample(0:2, n, TRUE)
)
d$successes <- rbinom(n, d$trials, p)
d$failures <- d$trials - d$successes
d$proportion <- d$successes / d$trials

describe <- function(family, response, weights = NULL, method = "REML", offset = FALSE, predictors = 1) {
  formula <- as.formula(paste(response, "~ s(x, k = 4)", if (offset) "+ offset(exposure)"))
  if (predictors == 2) formula <- list(formula, ~x)
  d$prior <- if (is.null(weights)) 1 else d[[weights]]
  fit <- suppressWarnings(gam(formula, eval(parse(text = family)), d, prior, method = method))
  kinds <- c("response", "pearson", "deviance", "working")
  residuals <- sapply(kinds, function(kind) tryCatch(as.vector(residuals(fit, kind)), error = function(e) NULL),
    simplify = FALSE
  )
  prediction <- predict(fit, d[1:3, ], type = "response", se.fit = TRUE)
  rows <- predict(fit, d[1:3, ], type = "lpmatrix")
  columns <- if (predictors == 1) list(seq_len(ncol(rows))) else attr(rows, "lpi")
  covariance <- function(i) {
    slopes <- sapply(columns, function(j) replace(0 * rows[i, ], j, rows[i, j]))
    t(slopes) %*% fit$Vp %*% slopes
  }
  first <- function(values) t(as.matrix(values)[1:3, , drop = FALSE])
  edf <- sum(if (is.null(fit$edf2)) fit$edf else fit$edf2)
  list(
    family = family, response = response, weights = weights, method = method, offset = offset,
    label = fit$family$family,
    theta = if (inherits(fit$family, "extended.family") && predictors == 1) I(fit$family$getTheta(TRUE)),
    eta = t(as.matrix(fit$linear.predictors)), fitted = first(fitted(fit)),
    mean = first(prediction$fit), mean_se = first(prediction$se.fit), eta_covariance = lapply(1:3, covariance),
    information = if (predictors == 1) head(fit$weights, 8),
    residuals = lapply(Filter(length, residuals), head, 8),
    deviance = fit$deviance, null_deviance = fit$null.deviance, edf = sum(fit$edf),
    scale = fit$scale, criterion_scale = if (method == "REML") fit$reml.scale,
    log_likelihood = as.numeric(logLik(fit)), likelihood_df = attr(logLik(fit), "df") - edf,
    has_rsquared = !is.null(summary(fit)$r.sq),
    saturated = if (!inherits(fit$family, "extended.family")) {
      trials <- if (grepl("cbind", response)) d$trials else rep(1, n)
      fix.family.ls(fit$family)$ls(fit$y, fit$prior.weights, trials, 0.3)
    }
  )
}

fits <- list(
  describe("gaussian()", "real", "w"),
  describe("gaussian(link=log)", "positive", method = "GCV.Cp"),
  describe("binomial()", "binary"),
  describe("binomial(link=probit)", "binary", "w"),
  describe("binomial(link=cloglog)", "cbind(successes, failures)", "w"),
  describe("binomial(link=cauchit)", "proportion", "trials"),
  describe("quasibinomial()", "share", "w"),
  describe("poisson()", "count", "w", offset = TRUE),
  describe("poisson(link=sqrt)", "count"),
  describe("quasipoisson()", "count", "w"),
  describe("Gamma()", "positive"),
  describe("Gamma(link=log)", "positive", "w"),
  describe("Gamma(link=identity)", "positive", "w", "GCV.Cp"),
  describe("inverse.gaussian()", "positive"),
  describe("inverse.gaussian(link=log)", "positive", "w"),
  describe("nb()", "count", "w", offset = TRUE),
  describe("nb(theta=2, link=sqrt)", "count"),
  describe("negbin(3)", "count", "w"),
  describe("tw()", "amount", "w"),
  describe("tw(theta=1.05, link=sqrt)", "amount"),
  describe("Tweedie(1.7)", "amount", "w"),
  describe("Tweedie(1.3)", "amount", method = "GCV.Cp"),
  describe("betar()", "share"),
  describe("betar(link=probit)", "share", "w", offset = TRUE),
  describe("scat()", "real"),
  describe("scat(link=log, min.df=4)", "real", offset = TRUE),
  describe("ocat(R=4)", "rank"),
  describe("ocat(R=4)", "rank", "w", offset = TRUE),
  describe("gaulss()", "real", predictors = 2),
  describe('gaulss(link=list("log", "logb"), b=0.1)', "positive", offset = TRUE, predictors = 2),
  describe("multinom(K=2)", "class", predictors = 2)
)

tweedie <- expand.grid(y = c(1e-3, 0.7, 30, 2000), p = c(1.01, 1.1, 1.5, 1.99), scale = c(0.01, 1, 50))
tweedie$log_density <- mapply(function(y, p, scale) ldTweedie(y, y, p, scale)[1], tweedie$y, tweedie$p, tweedie$scale)

json <- function(value) jsonlite::toJSON(value, dataframe = "columns", auto_unbox = TRUE, digits = I(12), null = "null", na = "null")
writeLines(c(
  paste0('{"data": ', json(d), ","),
  paste0('"tweedie": ', json(tweedie), ","),
  '"fits": [', paste(sapply(fits, json), collapse = ",\n"), "]}"
), "reference.json")
