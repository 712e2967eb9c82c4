//! Splits, told from the names of files by the rules of the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::base::{Error, Result};

pub const TRAIN: &str = "train";

/// Each split, and the words that mean it.
const KEYWORDS: [(&str, &[&str]); 3] = [
    (TRAIN, &["train", "training"]),
    ("validation", &["validation", "valid", "val", "dev"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

/// The one form in which a split may have any name.
static SHARDED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^data/([A-Za-z0-9_.]+)-[0-9]{5}-of-[0-9]{5}[^/]*$").expect("the pattern is valid")
});

/// The files of each split, by their places in a listing.
pub type Splits = BTreeMap<String, BTreeSet<usize>>;

/// Whether a file could hold records. A script or a picture called `test` makes no split.
pub fn may_be_data(path: &str) -> bool {
    const OTHER: [&str; 12] =
        ["py", "ipynb", "sh", "md", "rst", "html", "pdf", "png", "jpg", "svg", "yaml", "yml"];
    let extension = path.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase();
    !super::pattern::is_hidden(path) && !OTHER.contains(&&*extension)
}

/// Whether `word` stands in `text` with no letter touching it.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        let around = [text[..at].chars().next_back(), text[at + word.len()..].chars().next()];
        !around.into_iter().flatten().any(char::is_alphabetic)
    })
}

fn keyed(text: &str) -> Vec<&'static str> {
    let text = text.to_ascii_lowercase();
    let found = KEYWORDS.iter().filter(|(_, words)| words.iter().any(|word| has_word(&text, word)));
    found.map(|(split, _)| *split).collect()
}

/// The splits that the names of `files` show. The first rule that fits any file decides for all:
/// `data/SPLIT-00000-of-00003.*`, then a keyword in a folder's name, then one in the file's.
fn named<'a>(files: impl Iterator<Item = (usize, &'a str)> + Clone) -> Option<Splits> {
    let rules: [fn(&str) -> Vec<&str>; 3] = [
        |path| Vec::from_iter(SHARDED.captures(path).map(|found| found.extract::<1>().1[0])),
        |path| keyed(path.rsplit_once('/').unwrap_or_default().0),
        |path| keyed(path.rsplit('/').next().unwrap_or_default()),
    ];
    rules.into_iter().find_map(|rule| {
        let mut splits = Splits::new();
        for (at, path) in files.clone() {
            for split in rule(path) {
                splits.entry(split.to_owned()).or_default().insert(at);
            }
        }
        (!splits.is_empty()).then_some(splits)
    })
}

/// As on the Hub, files whose names show no split are all for training.
pub fn by_name<'a>(files: impl Iterator<Item = (usize, &'a str)> + Clone) -> Splits {
    named(files.clone())
        .unwrap_or_else(|| [(TRAIN.into(), files.map(|(at, _)| at).collect())].into())
}

/// The error for a `--config` or `--split` that is missing or names none of `names`.
pub fn undecided<'a>(
    flag: &str,
    given: Option<&str>,
    names: impl Iterator<Item = &'a str>,
) -> Error {
    let names = names.collect::<Vec<_>>().join(", ");
    Error::invalid(match given {
        Some(given) => format!("has no {flag} `{given}`; give --{flag} one of: {names}"),
        None => format!("has several {flag}s; choose one with --{flag}: {names}"),
    })
}

/// The files of the split called `name`, or of the only one.
pub fn choose(mut splits: Splits, name: Option<&str>) -> Result<BTreeSet<usize>> {
    let meaning = |name: &str| KEYWORDS.iter().position(|(_, words)| words.contains(&name));
    let key = match name {
        Some(name) if splits.contains_key(name) => Some(name),
        Some(name) => {
            let mut alike =
                splits.keys().filter(|key| meaning(key).is_some() && meaning(key) == meaning(name));
            alike.next().filter(|_| alike.next().is_none()).map(String::as_str)
        }
        None => splits.keys().next().filter(|_| splits.len() == 1).map(String::as_str),
    };
    let files = key.map(str::to_owned).and_then(|key| splits.remove(&key));
    files.ok_or_else(|| undecided("split", name, splits.keys().map(String::as_str)))
}

/// The files of the split called `name` on a source with no card, where any word of a path may be
/// a split's name.
pub fn choose_by_name(paths: &[&str], name: &str) -> Result<BTreeSet<usize>> {
    let files = paths.iter().copied().enumerate();
    // A folder of test data need not say so in its files' names, so nothing is `train` unless it says so.
    let unnamed =
        || Error::invalid(format!("--split: no file or folder below it is named `{name}`"));
    named(files.clone()).ok_or_else(unnamed).and_then(|splits| choose(splits, Some(name))).or_else(
        |error| {
            let found = files.filter(|(_, path)| !name.is_empty() && has_word(path, name));
            Some(found.map(|(at, _)| at).collect::<BTreeSet<_>>())
                .filter(|found| !found.is_empty())
                .ok_or(error)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(paths: &[&str], name: &str) -> Vec<usize> {
        choose_by_name(paths, name).map(Vec::from_iter).unwrap_or_default()
    }

    #[test]
    fn a_keyword_counts_only_as_a_word_and_a_folder_outranks_a_file() {
        let flat = ["latest.csv", "my_test1.csv", "pretrain.csv", "train-0.csv", "dev.csv"];
        assert_eq!(
            [chosen(&flat, "train"), chosen(&flat, "test"), chosen(&flat, "val")],
            [[3], [1], [4]]
        );
        assert_eq!(chosen(&["test/train.csv", "train/test.csv"], "train"), [1]);
        let sharded = ["data/test_hard-00000-of-00001.csv", "data/test-00000-of-00001.csv"];
        assert_eq!([chosen(&sharded, "test_hard"), chosen(&sharded, "test")], [[0], [1]]);
        assert_eq!(chosen(&["holdout/a.csv", "rest/a.csv"], "holdout"), [0]);
        assert!(choose_by_name(&["a.csv"], "train").is_err());
    }
}
