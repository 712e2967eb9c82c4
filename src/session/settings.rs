//! A session's settings. One table serves flags, names, `state` and help.

use std::ops::RangeInclusive;

use crate::base::units::{MIB, parse_size};
use crate::base::{Error, Result};
use crate::order::{Order, Shuffle, Steps, Tail};

/// Weights have up to six decimals, and are kept as whole millionths.
const WEIGHT_UNIT: f64 = 1e6;
/// Far beyond any run, and small enough that sums and products of positions cannot overflow.
const LARGEST: u64 = 1 << 62;

#[derive(Clone, Debug)]
pub struct Settings {
    seed: i128,
    /// `None` leaves it to the dataset.
    pub shuffle: Option<Shuffle>,
    /// In chunks.
    window: u32,
    tracks: u32,
    lanes: u32,
    epoch: u64,
    epochs: Option<u64>,
    pub mix: Option<Weights>,
    start: u64,
    batch_size: u64,
    rank: u64,
    world: u64,
    tail: Tail,
    pub ids: bool,
    pub data: Option<u64>,
    cursor: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Weights {
    /// As the user wrote them.
    text: String,
    /// Sorted by name, so that the order in which they are written does not matter.
    pub weights: Vec<(String, u64)>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            seed: 1234,
            shuffle: None,
            window: 256,
            tracks: 64,
            lanes: 1,
            epoch: 0,
            epochs: Some(1),
            mix: None,
            start: 0,
            batch_size: 32,
            rank: 0,
            world: 1,
            tail: Tail::Pad,
            ids: false,
            data: None,
            cursor: None,
        }
    }
}

pub struct Setting {
    pub key: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    /// Fails with what is allowed.
    set: fn(&mut Settings, &str) -> Result<(), String>,
    pub get: fn(&Settings) -> Option<String>,
}

/// These say who reads, not what, so `state` leaves them out.
const READERS_OWN: [&str; 3] = ["rank", "world", "cursor"];

const SHUFFLES: &[(&str, Shuffle)] = &[
    ("window", Shuffle::Window),
    ("global", Shuffle::Global),
    ("none", Shuffle::None),
    ("server", Shuffle::Server),
];
const TAILS: &[(&str, Tail)] = &[("pad", Tail::Pad), ("keep", Tail::Keep), ("drop", Tail::Drop)];
const BOOLEANS: &[(&str, bool)] = &[("true", true), ("false", false)];

fn number<T: TryFrom<u64>>(text: &str, range: RangeInclusive<u64>) -> Result<T, String> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.and_then(|number| T::try_from(number).ok()).ok_or_else(|| match *range.end() {
        LARGEST => format!("a whole number from {} up", range.start()),
        end => format!("a whole number from {} to {end}", range.start()),
    })
}

/// Python writes `True`, so case is ignored.
fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    chosen.map(|(_, value)| *value).ok_or_else(|| format!("one of {}", names()))
}

fn name_of<T: PartialEq>(value: T, choices: &[(&str, T)]) -> Option<String> {
    choices.iter().find(|(_, other)| *other == value).map(|(name, _)| (*name).to_owned())
}

fn window(text: &str) -> Result<u32, String> {
    let chunks = parse_size(text).ok().map(|bytes| bytes / MIB).filter(|&chunks| chunks <= 1 << 20);
    chunks
        .map(|chunks| chunks.max(1) as u32)
        .ok_or_else(|| "a size up to 1TiB, such as 256MiB".to_owned())
}

fn weights(text: &str) -> Result<Weights, String> {
    let weight = |part: &str| {
        let (name, weight) = part.split_once(':')?;
        let weight = weight.parse::<f64>().ok().filter(|weight| (1e-6..=1e6).contains(weight))?;
        Some((name.to_owned(), (weight * WEIGHT_UNIT).round() as u64))
    };
    let mut weights: Vec<_> =
        text.split('+').map(weight).collect::<Option<_>>().unwrap_or_default();
    weights.sort();
    if weights.is_empty() || weights.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(
            "each dataset once, with a weight from 0.000001 to 1000000, as in web:70+code:30"
                .to_owned(),
        );
    }
    Ok(Weights { text: text.to_owned(), weights })
}

macro_rules! setting {
    ($key:ident, $value_name:literal, $help:literal, |$text:ident| $parse:expr) => {
        setting!($key, $value_name, $help, |$text| $parse, |value| Some(value.to_string()))
    };
    ($key:ident, $value_name:literal, $help:literal, |$text:ident| $parse:expr, |$value:ident| $show:expr) => {
        Setting {
            key: stringify!($key),
            value_name: $value_name,
            help: $help,
            set: |settings, $text| $parse.map(|value| settings.$key = value),
            get: |settings| {
                let $value = &settings.$key;
                $show
            },
        }
    };
}

#[rustfmt::skip]
pub const SETTINGS: &[Setting] = &[
    setting!(seed, "N", "Decides the order",
        |text| text.parse().map_err(|_| "a whole number".to_owned())),
    setting!(shuffle, "KIND", "window (the default for files), global, none, or server",
        |text| choose(text, SHUFFLES).map(Some), |shuffle| name_of((*shuffle)?, SHUFFLES)),
    setting!(window, "SIZE", "How much data is mixed at once",
        |text| window(text), |chunks| Some(format!("{chunks}MiB"))),
    setting!(tracks, "N", "From how many places a window is filled",
        |text| number(text, 1..=1 << 16)),
    setting!(lanes, "N", "Separately downloaded parts; on several machines, the largest world expected",
        |text| number(text, 1..=1 << 16)),
    setting!(epoch, "N", "The first epoch; each has its own order",
        |text| number(text, 0..=LARGEST)),
    setting!(epochs, "N", "How many epochs, or inf",
        |text| match text {
            "inf" => Ok(None),
            _ => number(text, 1..=LARGEST).map(Some).map_err(|allowed| allowed + ", or inf"),
        },
        |epochs| Some(epochs.map_or("inf".to_owned(), |epochs| epochs.to_string()))),
    setting!(mix, "WEIGHTS", "Mix named datasets without end, as in web:70+code:30",
        |text| weights(text).map(Some), |mix| Some(mix.as_ref()?.text.clone())),
    setting!(start, "N", "How many records all ranks together have already consumed",
        |text| number(text, 0..=LARGEST)),
    setting!(batch_size, "N", "Records in a batch",
        |text| number(text, 1..=1 << 24)),
    setting!(rank, "N", "Which share of each step this reader gets, from 0",
        |text| number(text, 0..=(1 << 24) - 1)),
    setting!(world, "N", "How many ranks share each step",
        |text| number(text, 1..=1 << 24)),
    setting!(tail, "KIND", "For a short last step: pad, keep or drop",
        |text| choose(text, TAILS), |tail| name_of(*tail, TAILS)),
    setting!(ids, "BOOL", "Add \"_shard\" and \"_global_index\" to each record",
        |text| choose(text, BOOLEANS)),
    setting!(data, "FINGERPRINT", "Fail unless the dataset has this fingerprint",
        |text| u64::from_str_radix(text, 16).map(Some).map_err(|_| "a fingerprint from a state".to_owned()),
        |data| Some(format!("{:016x}", (*data)?))),
    setting!(cursor, "WORD", "Names a separate cursor over the same order",
        |text| match text.contains([',', '/']) {
            true => Err("a word without `,` or `/`".to_owned()),
            false => Ok(Some(text.to_owned()).filter(|word| !word.is_empty())),
        },
        |cursor| cursor.clone()),
];

impl Settings {
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let Some(setting) = SETTINGS.iter().find(|setting| setting.key == key) else {
            let keys: Vec<_> = SETTINGS.iter().map(|setting| setting.key).collect();
            return Err(Error::invalid(format!(
                "`{key}` is not a setting; there are {}",
                keys.join(", ")
            )));
        };
        (setting.set)(self, value).map_err(|allowed| {
            Error::invalid(format!("{key}: `{value}` is not allowed; expected {allowed}"))
        })
    }

    /// Applies a session's name, such as `seed=7,epoch=2`. Space is ignored around each part, so
    /// that the line of a `state` file can be used as it was read.
    pub fn apply(&mut self, name: &str) -> Result<()> {
        name.split(',').try_for_each(|part| match part.split_once('=') {
            Some((key, value)) => self.set(key.trim(), value.trim()),
            None => Err(Error::invalid(format!(
                "`{part}` is not key=value; a session is named like seed=7,epoch=2"
            ))),
        })
    }

    /// Checks what no setting can by itself.
    pub fn check(&self) -> Result<()> {
        let Self { rank, world, .. } = self;
        match rank < world {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "rank: `{rank}` is not allowed; with world={world}, expected 0 to {}",
                world - 1
            ))),
        }
    }

    pub fn order(&self) -> Order {
        let Self { seed, window, tracks, epoch, epochs, .. } = *self;
        let shuffle = self.shuffle.unwrap_or(Shuffle::Window);
        let lanes = if shuffle == Shuffle::Window { self.lanes } else { 1 };
        Order { shuffle, seed, window, tracks, lanes, epoch, epochs }
    }

    pub fn steps(&self) -> Steps {
        let Self { start, batch_size, rank, world, tail, .. } = *self;
        Steps { start, batch_size, rank, world, tail }
    }

    fn name(&self, without: &[&str]) -> String {
        let settings = SETTINGS.iter().filter(|setting| !without.contains(&setting.key));
        let parts = settings
            .filter_map(|setting| Some(format!("{}={}", setting.key, (setting.get)(self)?)));
        parts.collect::<Vec<_>>().join(",")
    }

    pub fn state(&self, start: u64) -> String {
        Self { start, ..self.clone() }.name(&READERS_OWN)
    }

    /// Equal for settings with the same meaning.
    pub fn identity(&self) -> String {
        let weights = self.mix.iter().flat_map(|mix| &mix.weights);
        let total: u64 = weights.clone().map(|(_, weight)| weight).sum();
        let shares =
            weights.map(|(name, weight)| format!(",{name}:{}", *weight as f64 / total as f64));
        self.name(&["mix"]) + &shares.collect::<String>()
    }
}
