# Fits the call in call.R to the columns in columns.txt and columns.bin, and writes what it finds to results.txt.
# Usage: Rscript fit.R PACKAGE, in the folder of those files. Only base R and that package are needed.
package <- commandArgs(TRUE)[1]
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)

read_columns <- function() {
  layout <- read.table("columns.txt", header = TRUE)
  bytes <- file("columns.bin", "rb")
  on.exit(close(bytes))
  data <- data.frame(row.names = seq_len(layout$rows[1]))
  for (column in split(layout, seq_len(nrow(layout)))) {
    values <- readBin(bytes, "double", column$rows * max(column$width, 1), endian = "little")
    if (column$levels) values <- factor(values, seq_len(column$levels) - 1, ordered = column$ordered == 1)
    data[[column$name]] <- if (column$width) matrix(values, column$rows) else values
  }
  data
}

params_of <- function(family) {
  if (family$family == "Multivariate normal") {
    covariance <- chol2inv(family$data$R)
    return(covariance[lower.tri(covariance, diag = TRUE)])
  }
  if (inherits(family, "extended.family") && !is.null(family$getTheta)) family$getTheta(TRUE)
}

from_mgcv <- function(model) {
  report <- summary(model)
  list(parametric = report$p.table, smooth = report$s.table, predictor = model$linear.predictors,
       sp = model$sp, criterion = model$gcv.ubre, scale = model$sig2, deviance = deviance(model),
       deviance_explained = report$dev.expl, rsquared_adj = report$r.sq, df_resid = model$df.residual,
       llf = logLik(model), aic = AIC(model), family_params = params_of(model$family))
}

from_gam <- function(model) {
  report <- summary(model)
  columns <- model.matrix(model)
  written <- attr(terms(model), "term.labels")
  # The package lists its smooths by their kind, and gamlab in the formula's order.
  labels <- intersect(written, colnames(model$smooth))
  nonlinear_df <- model$nl.df[match(labels, colnames(model$smooth))]
  term <- c("", written)[attr(columns, "assign") + 1]
  is_line <- term %in% labels
  estimate <- coef(model)
  # The package keeps each smooth's line among the coefficients, and centres neither part over the rows.
  level <- mean(columns[, is_line, drop = FALSE] %*% estimate[is_line]) + sum(colMeans(model$smooth))
  constant <- qr.coef(qr(columns[, !is_line, drop = FALSE]), rep(1, nrow(columns)))
  tests <- as.matrix(report$anova)[labels, , drop = FALSE]
  list(parametric = estimate[!is_line] + level * constant, predictor = model$additive.predictors,
       smooth = cbind(nonlinear_df + table(term)[labels], nonlinear_df, tests[, 2], tests[, 3]),
       scale = report$dispersion, deviance = deviance(model), df_resid = model$df.residual)
}

from_qgam <- function(models) {
  each <- function(f) do.call(rbind, lapply(models, f))
  list(parametric = each(function(m) cbind(coef(m)[seq_len(m$nsdf)])), smooth = each(function(m) summary(m)$s.table),
       predictor = each(function(m) cbind(m$linear.predictors)),
       df_resid = nrow(data) - sum(each(function(m) sum(m$edf))))
}

data <- read_columns()
results <- withCallingHandlers(
  get(paste0("from_", package))(eval(parse("call.R"))),
  warning = function(condition) {
    message("Warning: ", conditionMessage(condition))
    invokeRestart("muffleWarning")
  }
)
numbers <- vapply(results, function(values) paste(sprintf("%.17g", as.numeric(values)), collapse = " "), "")
writeLines(c(packageDescription(package)$Version, paste(names(results), numbers)), "results.txt")
