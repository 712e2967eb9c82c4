//! The configurations and splits that a dataset's card, its README.md, declares.

use globset::{GlobBuilder, GlobSetBuilder};
use serde::Deserialize;

use crate::base::{Error, Result};
use crate::source::split::{self, Splits};

pub const NAME: &str = "README.md";

#[derive(Default, Deserialize)]
pub struct Card {
    configs: Option<Vec<Config>>,
}

#[derive(Deserialize)]
struct Config {
    config_name: String,
    data_dir: Option<String>,
    data_files: Option<Files>,
    #[serde(default)]
    default: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Files {
    Glob(String),
    Many(Vec<Files>),
    Split { split: String, path: Box<Files> },
}

impl Files {
    /// Adds each glob, with its split.
    fn gather<'a>(&'a self, within: &'a str, found: &mut Vec<(&'a str, &'a str)>) {
        match self {
            Self::Glob(glob) => found.push((within, glob)),
            Self::Many(all) => all.iter().for_each(|files| files.gather(within, found)),
            Self::Split { split, path } => path.gather(split, found),
        }
    }
}

impl Card {
    pub fn parse(readme: &str) -> Result<Self> {
        let mut lines = readme.trim_start_matches('\u{feff}').trim_start().lines();
        if lines.next().is_none_or(|line| line.trim_end() != "---") {
            return Ok(Self::default());
        }
        let yaml: Vec<&str> = lines.take_while(|line| line.trim_end() != "---").collect();
        let card: Option<Self> = serde_yaml_ng::from_str(&yaml.join("\n")).map_err(|error| {
            Error::failed(format!(
                "the dataset card cannot be read ({error}); choose files with --include"
            ))
        })?;
        Ok(card.unwrap_or_default())
    }

    fn config(&self, name: Option<&str>) -> Result<Option<&Config>> {
        let all = self.configs.as_deref().unwrap_or_default();
        let named = |name: &str| all.iter().find(|config| config.config_name == name);
        let found = match (name, all) {
            (None | Some("default"), []) => return Ok(None),
            (Some(_), []) => {
                return Err(Error::invalid("--config: the dataset card declares none"));
            }
            (Some(name), _) => named(name),
            (None, [only]) => Some(only),
            (None, _) => all.iter().find(|config| config.default).or_else(|| named("default")),
        };
        let names = all.iter().map(|config| &*config.config_name);
        found.map(Some).ok_or_else(|| split::undecided("config", name, names))
    }

    /// The splits of a configuration, as places in `paths`.
    pub fn splits(&self, config: Option<&str>, paths: &[&str]) -> Result<Splits> {
        let config = self.config(config)?;
        let folder = config.and_then(|config| config.data_dir.as_deref()).unwrap_or_default();
        let folder = folder.trim_start_matches("./").trim_matches('/');
        let folder = if matches!(folder, "" | ".") { String::new() } else { format!("{folder}/") };
        let below = paths
            .iter()
            .enumerate()
            .filter_map(|(at, path)| Some((at, path.strip_prefix(&folder)?)));
        let Some(files) = config.and_then(|config| config.data_files.as_ref()) else {
            return Ok(split::by_name(below));
        };
        let (mut globs, mut set, mut splits) = (Vec::new(), GlobSetBuilder::new(), Splits::new());
        files.gather(split::TRAIN, &mut globs);
        for (split, glob) in &globs {
            let glob =
                GlobBuilder::new(glob.trim_start_matches("./")).literal_separator(true).build();
            set.add(glob.map_err(|error| Error::failed(error).at(NAME))?);
            splits.entry((*split).to_owned()).or_default();
        }
        let set = set.build().map_err(|error| Error::failed(error).at(NAME))?;
        for (at, path) in below {
            for glob in set.matches(path) {
                splits.entry(globs[glob].0.to_owned()).or_default().insert(at);
            }
        }
        Ok(splits)
    }
}
