//! Splits, told from the names of files by the rules of the Hugging Face Hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::base::units::some_of;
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

/// The length of the folders that all of `paths` lie in, which tell none of them from another.
fn shared_len<'a>(paths: impl Iterator<Item = &'a str>) -> usize {
    let shared = paths.map(str::as_bytes).reduce(|shared, path| {
        &shared[..shared.iter().zip(path).take_while(|(a, b)| a == b).count()]
    });
    shared.and_then(|shared| memchr::memrchr(b'/', shared)).map_or(0, |slash| slash + 1)
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The keywords by which `paths` differ: for each, the one nearest to its end.
pub fn keywords_in(paths: &[&str]) -> BTreeSet<&'static str> {
    let shared = shared_len(paths.iter().copied());
    let keyword = |word: &str| {
        let mut all = KEYWORDS.iter().flat_map(|(_, words)| words.iter().copied());
        all.find(|keyword| keyword.eq_ignore_ascii_case(word))
    };
    let last = |path: &&str| path[shared..].rsplit(|c: char| !c.is_alphabetic()).find_map(keyword);
    paths.iter().filter_map(last).collect()
}

/// The splits that the names of `files` show. The first rule that fits any file decides for all:
/// `data/SPLIT-00000-of-00003.*`, then a keyword in a folder's name, then one in the file's, and
/// last one in a folder that they all share.
fn named<'a>(files: impl Iterator<Item = (usize, &'a str)> + Clone) -> Option<Splits> {
    let shared = shared_len(files.clone().map(|(_, path)| path));
    let rules: [&dyn Fn(&'a str) -> Vec<&'a str>; 4] = [
        &|path| Vec::from_iter(SHARDED.captures(path).map(|found| found.extract::<1>().1[0])),
        &|path| keyed(folder(&path[shared..])),
        &|path| keyed(file_name(path)),
        &|path| keyed(&path[..shared]),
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

/// The files that the keyword `word` itself names: by their folders, or else by their own names
/// where no folder puts them in another split.
fn spelt(paths: &[&str], word: &str) -> Option<BTreeSet<usize>> {
    let (split, _) = KEYWORDS.iter().find(|(_, words)| words.contains(&word))?;
    if paths.iter().any(|path| SHARDED.is_match(path)) {
        return None;
    }
    let shared = shared_len(paths.iter().copied());
    let says = |text: &str| has_word(&text.to_ascii_lowercase(), word);
    let rules: [&dyn Fn(&str) -> bool; 2] = [&|path| says(folder(path)), &|path| {
        says(file_name(path)) && keyed(folder(path)).iter().all(|other| other == split)
    }];
    let mut fitting = rules.into_iter().map(|rule| -> BTreeSet<usize> {
        (0..paths.len()).filter(|&at| rule(&paths[at][shared..])).collect()
    });
    fitting.find(|found| !found.is_empty())
}

/// The files of the split called `name` on a source with no card, where any word of a path may be
/// a split's name.
pub fn choose_by_name(paths: &[&str], name: &str) -> Result<BTreeSet<usize>> {
    let files = paths.iter().copied().enumerate();
    // A folder of test data need not say so in its files' names, so nothing is `train` unless it says so.
    let unnamed =
        || Error::invalid(format!("--split: no data file or folder below it is named `{name}`"));
    let meant =
        named(files.clone()).ok_or_else(unnamed).and_then(|splits| choose(splits, Some(name)));
    if let Some(found) = spelt(paths, name) {
        let others = meant.iter().flat_map(|meant| meant.difference(&found));
        let others: Vec<&str> = others.map(|&at| paths[at]).collect();
        if !others.is_empty() {
            log::warn!(
                "--split {name}: left out {}, named by another word for it; to read those too, \
                 choose shards with --include instead",
                some_of(&others)
            );
        }
        return Ok(found);
    }
    meant.or_else(|error| {
        let alike = KEYWORDS.iter().filter(|(_, words)| words.contains(&name));
        let mut alike = alike.flat_map(|(_, words)| words.iter());
        if let Some(found) = alike.find_map(|word| spelt(paths, word)) {
            return Ok(found);
        }
        // A folder that all share comes last here too.
        let with_word = |from: usize| -> BTreeSet<usize> {
            let is_named = |path: &str| !name.is_empty() && has_word(&path[from..], name);
            files.clone().filter(|(_, path)| is_named(path)).map(|(at, _)| at).collect()
        };
        let starts = [shared_len(paths.iter().copied()), 0];
        starts.into_iter().map(with_word).find(|found| !found.is_empty()).ok_or(error)
    })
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

    #[test]
    fn a_folder_that_all_share_comes_last_and_the_word_asked_for_first() {
        let shared = ["a/training_data/test.jsonl", "a/training_data/train.jsonl"];
        assert_eq!(
            ["test", "train", "training"].map(|name| chosen(&shared, name)),
            [[0], [1], [1]]
        );
        assert_eq!(chosen(&["train/é.csv", "train/è.csv"], "training"), [0, 1]);
        assert_eq!(chosen(&["held/held.csv", "held/rest.csv"], "held"), [0]);
        let results = ["eval/results.json", "test.jsonl"];
        assert_eq!([chosen(&results, "eval"), chosen(&results, "test")], [[0], [1]]);
    }
}
