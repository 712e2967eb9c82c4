//! The arguments that several commands share, and the tree that they describe.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use futures::future::try_join_all;

use crate::base::{Error, Result};
use crate::cache::{self, Cache};
use crate::dataset;
use crate::session::{SETTINGS, Settings};
use crate::tree::{Datasets, RESERVED_NAMES, Tree};

/// `--ids` needs no value, so clap cannot tell `--ids true` from `--ids SOURCE`.
pub fn normalize(mut args: Vec<OsString>) -> Vec<OsString> {
    let own = args.iter().position(|arg| arg == "--").unwrap_or(args.len());
    for at in (1..own).rev() {
        let is_boolean = ["true", "false"].iter().any(|word| args[at].eq_ignore_ascii_case(word));
        if args[at - 1] == "--ids" && is_boolean {
            let value = args.remove(at);
            args[at - 1].extend(["=".as_ref(), &*value]);
        }
    }
    args
}

/// A flag for each of a session's settings, and `--session`. Later ones override earlier ones.
#[derive(Clone, Default)]
pub struct SessionFlags(Vec<(&'static str, String)>);

const SESSION: &str = "session";

impl SessionFlags {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        for (key, value) in &self.0 {
            if *key == SESSION { settings.apply(value) } else { settings.set(key, value) }?;
        }
        settings.check().map(|()| settings)
    }
}

impl FromArgMatches for SessionFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut given = Vec::new();
        for key in SETTINGS.iter().map(|setting| setting.key).chain([SESSION]) {
            let (places, values) = (matches.indices_of(key), matches.get_many::<String>(key));
            let values = places.into_iter().flatten().zip(values.into_iter().flatten());
            given.extend(values.map(|(place, value)| (place, (key, value.clone()))));
        }
        // A name is the base, and flags beside it change it, wherever they stand.
        given.sort_by_key(|(place, (key, _))| (*key != SESSION, *place));
        Ok(Self(given.into_iter().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for SessionFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |key: &'static str, value_name, help: String| {
            let arg = Arg::new(key).long(key.replace('_', "-")).value_name(value_name).help(help);
            arg.action(clap::ArgAction::Append)
                .allow_negative_numbers(true)
                .help_heading("The session")
        };
        let defaults = Settings::default();
        let settings = SETTINGS.iter().map(|setting| {
            let default = (setting.get)(&defaults).map(|value| format!(" [default: {value}]"));
            let arg = flag(
                setting.key,
                setting.value_name,
                format!("{}{}", setting.help, default.unwrap_or_default()),
            );
            match setting.value_name {
                "BOOL" => arg.num_args(0..=1).require_equals(true).default_missing_value("true"),
                _ => arg,
            }
        });
        let help = "These settings as a session's name, such as a saved state";
        command.args(settings).arg(flag(SESSION, "NAME", help.to_owned()))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

/// The datasets that `[NAME=]SOURCE...` make, each with its name, in the order first given.
pub fn group(sources: &[String]) -> Result<Vec<(Option<&str>, Vec<String>)>> {
    let mut groups: Vec<(Option<&str>, Vec<String>)> = Vec::new();
    for text in sources {
        let is_word = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        let named =
            text.split_once('=').filter(|(name, _)| is_word(name) && !Path::new(text).exists());
        let (name, source) = named.map_or((None, &**text), |(name, source)| (Some(name), source));
        if let Some(name) =
            name.filter(|name| RESERVED_NAMES.contains(name) || name.starts_with('.'))
        {
            return Err(Error::invalid(format!(
                "`{name}` cannot name a dataset: the mount's root uses it; choose another"
            )));
        }
        match groups.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sources)) => sources.push(source.to_owned()),
            None => groups.push((name, vec![source.to_owned()])),
        }
    }
    if groups.len() > 1 && groups.iter().any(|(name, _)| name.is_none()) {
        return Err(Error::invalid(
            "named and unnamed sources do not mix; write each as NAME=SOURCE, or none",
        ));
    }
    Ok(groups)
}

/// Everything but the sources that goes into a tree.
#[derive(Clone, Args)]
pub struct TreeArgs {
    #[command(flatten)]
    pub session: SessionFlags,

    #[command(flatten)]
    pub dataset: dataset::Options,
}

impl TreeArgs {
    /// Refuses a wrong call before anything is listed or made.
    pub fn check(&self, sources: &[String]) -> Result<()> {
        self.session.settings()?;
        group(sources).map(drop)
    }

    /// Lists the sources. `process` is more for `stats.json` to say.
    pub async fn open(
        &self,
        sources: &[String],
        cache: &cache::Options,
        process: serde_json::Map<String, serde_json::Value>,
    ) -> Result<Arc<Tree>> {
        let (settings, groups) = (self.session.settings()?, group(sources)?);
        let cache = Cache::open(cache)?;
        let opening = groups
            .iter()
            .map(|(name, sources)| dataset::open(*name, sources, &self.dataset, &cache));
        let mut datasets = try_join_all(opening).await?;
        let datasets = match groups[..] {
            [(None, _)] => Datasets::One(datasets.remove(0)),
            _ => Datasets::Named(
                groups.iter().flat_map(|(name, _)| name.map(str::to_owned)).zip(datasets).collect(),
            ),
        };
        Tree::new(datasets, settings, cache, process)
    }
}
