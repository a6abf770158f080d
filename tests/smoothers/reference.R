# Writes reference.json. Run it from this folder.
suppressMessages(library(gam))
set.seed(1)
n <- 120
x <- round(runif(n), 6); z <- round(3 * runif(n), 6); w <- round(runif(n, 0.5, 2), 2)
y <- round(sin(7 * x) + z + rt(n, 3) / 3, 4); tied <- round(30 * x)
# The last row of lone_end has leverage one. In some other units, rounding hides that from supsmu.
skewed <- round(exp(9 * x), 4); lone_end <- 1.1 * (round(6 * x) + (x == max(x))); few <- round(4 * x)
twice <- c(1:70, 1:50)
at_rows <- function(curve, x) curve$y[match(x, curve$x)]
direct <- function(formula, ...) fitted(loess(formula, weights = w, surface = "direct", ...))
jsonlite::write_json(list(
  x = x, z = z, w = w, y = y, tied = tied, skewed = skewed, lone_end = lone_end, few = few,
  twice = cbind(x, z)[twice, ],
  lowess_skewed = at_rows(lowess(skewed, y, 0.3, delta = 0), skewed),
  supersmoother_lone_end = at_rows(supsmu(lone_end, y), lone_end),
  lo_few = c(suppressWarnings(gam.lo(lo(few), y, w))$residuals),
  lo_twice = c(gam.lo(lo(x[twice], z[twice]), y, w, ncols = 2)$residuals),
  lowess = at_rows(lowess(x, y, 0.3, delta = 0), x),
  loess = direct(y ~ x, span = 0.4), surface = direct(y ~ x + z, span = 0.5),
  supersmoother = at_rows(supsmu(x, y, w, bass = 3), x),
  median = c(runmed(y[order(x)], 9, "constant"))[rank(x)],
  spline = fitted(smooth.spline(tied, y, w, df = 7, all.knots = TRUE, control.spar = list(tol = 1e-10))),
  cubic_spline = fitted(lm(y ~ splines::ns(x, df = 5), weights = w)),
  polynomial = fitted(lm(y ~ poly(x, 4), weights = w)),
  s = c(gam.s(x, y, w, df = 5)$residuals),
  lo = c(gam.lo(lo(tied), y, w, span = 0.4)$residuals),
  lo_surface = c(gam.lo(lo(x, z), y, w, ncols = 2)$residuals),
  silverman = bw.nrd0(y), sheather_jones = bw.SJ(y, nb = 1e5, tol = 1e-8)
), "reference.json", digits = 9, auto_unbox = TRUE)
