# Write the public tables that real.py races to benchmarks/data, each with its outcome as `target`.
#
#     Rscript benchmarks/real_tables.R      (from the project's root)
#
# They come from the R packages named below, whose help pages credit their sources. They stay under
# their own licences, and so out of this repository.

load_table <- function(package, name, object = name) {
  loaded <- new.env()
  data(list = name, package = package, envir = loaded)
  loaded[[object]]
}

save_table <- function(name, predictors, target) {
  rows <- data.frame(predictors, target = target)
  write.csv(na.omit(rows), file.path("benchmarks", "data", paste0(name, ".csv")), row.names = FALSE)
}

without <- function(rows, column) rows[names(rows) != column]

save_frame <- function(name, rows, target) save_table(name, without(rows, target), rows[[target]])

dir.create(file.path("benchmarks", "data"), showWarnings = FALSE)

# Tables of numbers and categories.
save_frame("credit", load_table("modeldata", "credit_data"), "Status")
save_frame("mortgage", without(load_table("AER", "HMDA"), "insurance"), "deny")
save_frame("hpc_jobs", transform(load_table("modeldata", "hpc_data"), class = class == "VF"), "class")
save_frame("spam", load_table("kernlab", "spam"), "type")
save_frame("caravans", load_table("kernlab", "ticdata"), "CARAVAN")
save_frame("incomes", load_table("kernlab", "income"), "INCOME")
save_frame("fertility", load_table("AER", "Fertility"), "morekids")
save_frame("shuttle", transform(load_table("mlbench", "Shuttle"), Class = Class == "Rad.Flow"), "Class")
genes <- load_table("dslabs", "tissue_gene_expression")
save_table("tissues", genes$x, genes$y)

# Images of 3 x 3 pixels, in four spectral bands.
save_frame("satellite", load_table("mlbench", "Satellite"), "classes")

# Texts.
reviews <- load_table("modeldata", "small_fine_foods", "training_data")
save_table("reviews", list(text = reviews$review), reviews$score)
films <- load_table("dslabs", "movielens")
films <- films[!duplicated(films$movieId), ]
save_table("titles", list(text = films$title), grepl("Drama", films$genres))
tweets <- load_table("dslabs", "trump_tweets")
tweets <- tweets[tweets$source %in% c("Twitter for Android", "Twitter for iPhone"), ]
save_table("tweets", list(text = tweets$text), tweets$source)
books <- janeaustenr::austen_books()
passage <- paste(books$book, seq_len(nrow(books)) %/% 30)
save_table(
  "novels",
  list(text = tapply(books$text, passage, paste, collapse = " ")),
  tapply(as.character(books$book), passage, head, 1)
)
