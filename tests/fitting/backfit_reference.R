# Writes backfit_reference.json: simulated data, and the fits of R's gam package to them.
# Run from this folder: Rscript backfit_reference.R
suppressMessages(library(gam))
set.seed(3)
n <- 120
d <- data.frame(x = round(runif(n), 4), u = round(rnorm(n), 3), g = sample(c("a", "b", "c"), n, TRUE))
d$z <- round(0.5 * d$x + 0.5 * runif(n), 4)
d$w <- round(runif(n, 0.5, 2), 2)
f <- sin(5 * d$x) + 6 * (d$z - 0.5)^2 + 0.3 * d$u + 0.4 * (d$g == "b")
d$y <- round(f + rnorm(n, sd = 0.4), 3)
d$count <- rpois(n, d$w * exp(1 + f))
d$event <- rbinom(n, 1, plogis(f))
d$size <- round(rgamma(n, 5, 5 / exp(f)), 4)

cases <- list(
  list(formula = "y ~ u + g + s(x, df = 5) + s(z, 3)", family = "gaussian"),
  list(formula = "y ~ u + lo(x, span = 0.4) + s(z, df = 4)", family = "gaussian", weights = "w"),
  list(formula = "y ~ u + lo(x, span = 0.6) + lo(z, span = 0.8)", family = "gaussian"),
  list(formula = "count ~ u + s(x, df = 4) + lo(z) + offset(log(w))", family = "poisson"),
  list(formula = "event ~ u + s(x, df = 3) + s(z, df = 2)", family = "binomial"),
  list(formula = "size ~ g + lo(x) + s(z, df = 3)", family = "Gamma(link = log)")
)
control <- gam.control(epsilon = 1e-10, bf.epsilon = 1e-10, maxit = 200, bf.maxit = 200)
fits <- lapply(cases, function(case) {
  family <- eval(str2lang(case$family))
  d$prior <- if (is.null(case$weights)) 1 else d[[case$weights]]
  m <- gam(as.formula(case$formula), family, d, weights = prior, control = control)
  tests <- na.omit(summary(m)$anova)
  c(case, list(
    link = unname(m$additive.predictors), deviance = deviance(m), df_resid = m$df.residual,
    nonlinear_df = I(tests[[1]]), statistic = I(tests[[2]]), p_value = I(tests[[3]])
  ))
})
formulas <- c("y ~ lo(x, z, u)", "y ~ u + lo(x, z, degree = 2)")
surfaces <- sapply(formulas, function(f) unname(fitted(gam(as.formula(f), data = d, control = control))), simplify = FALSE)
writeLines(jsonlite::toJSON(list(data = as.list(d), fits = fits, surfaces = surfaces), auto_unbox = TRUE, digits = I(7)), "backfit_reference.json")
