# Times R expressions on one data set. Usage: Rscript breadth.R DATA.csv TASKS.txt
# Each line of TASKS.txt is an expression. Prints the best time of each, in seconds.
suppressMessages(library(mgcv))
arguments <- commandArgs(TRUE)
data <- read.csv(arguments[1], stringsAsFactors = TRUE)
path <- tempfile()
quietly <- function(value) invisible(capture.output(value))
for (line in readLines(arguments[2])) {
  task <- str2lang(line)
  times <- c()
  while (length(times) < 9 && sum(times) < 1) {
    start <- Sys.time()
    suppressWarnings(eval(task))
    times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
  }
  cat(min(times), "\n")
}
