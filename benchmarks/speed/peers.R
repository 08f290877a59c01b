# R's jobs: Rscript peers.R JOB, in the folder of the tables. It reports as benchmarks/timing.py asks.
job <- commandArgs(trailingOnly = TRUE)[1]
library(survival)
file <- if (job %in% c("incidence", "fine-gray")) "causes.csv" else "table.csv"
d <- data.table::fread(file, stringsAsFactors = TRUE, data.table = FALSE)
covariates <- setdiff(names(d), c("time", "event"))
indicators <- function() model.matrix(~ ., d[covariates])[, -1]
times <- c(200, 500, 1000)

work <- switch(job,
  "curves" = function() list(survfit(Surv(time, event) ~ x0, d), survdiff(Surv(time, event) ~ x0, d)),
  "incidence" = function() cmprsk::cuminc(d$time, d$event, d$x0),
  "concordance" = function() concordance(Surv(time, event) ~ I(0.3 * x10 + 0.1 * x11 + 0.01 * x13), d, reverse = TRUE),
  "cox" = function() coxph(Surv(time, event) ~ ., d),
  "aft" = function() survreg(Surv(time, event) ~ ., d),
  "proportionality" = {
    fit <- coxph(Surv(time, event) ~ ., d, x = TRUE)
    function() cox.zph(fit, terms = FALSE)
  },
  "fine-gray" = {
    x <- indicators()
    function() lapply(1:2, function(cause) cmprsk::crr(d$time, d$event, x, failcode = cause))
  },
  "coxnet" = {
    x <- indicators()
    function() glmnet::cv.glmnet(x, Surv(d$time, d$event), family = "cox", alpha = 0.5, nlambda = 30, nfolds = 5)
  },
  "forest" = function() {
    ranger::ranger(x = d[covariates], y = Surv(d$time, d$event), num.trees = 100, min.node.size = 30,
                   oob.error = FALSE, verbose = FALSE)
  },
  "bands" = {
    fit <- coxph(Surv(time, event) ~ ., head(d, 10000), x = TRUE)
    blocks <- split(d, (seq_len(nrow(d)) - 1) %/% 2000)
    function() lapply(blocks, function(rows) summary(survfit(fit, rows, conf.type = "log-log"), times)$lower)
  }
)

cat("@ready\n")
repeat {
  flush(stdout())
  start <- Sys.time()
  work()
  cat("@done", as.numeric(Sys.time() - start, units = "secs"), "\n")
}
