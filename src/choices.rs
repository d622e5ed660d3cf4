//! Enums whose variants users spell as words.

use std::fmt::Display;

use datafusion::common::{Result, plan_datafusion_err};
use itertools::Itertools;

/// Defines the enum, its `Display` and its `FromStr`. The command line lists the words in its help.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident $what:literal { $($(#[$own:meta])* $variant:ident $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        pub enum $name { $($(#[$own])* #[cfg_attr(feature = "cli", value(name = $word))] $variant,)* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant),*];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = datafusion::common::DataFusionError;

            fn from_str(text: &str) -> datafusion::common::Result<Self> {
                $crate::choices::one_of($what, Self::ALL, text)
            }
        }
    };
}

pub(crate) use choices;

pub(crate) fn one_of<T: Copy + Display>(what: &str, all: &[T], text: &str) -> Result<T> {
    let found = all.iter().find(|choice| choice.to_string().eq_ignore_ascii_case(text.trim()));
    found
        .copied()
        .ok_or_else(|| plan_datafusion_err!("{what} must be one of {}, but is '{text}'", all.iter().join(", ")))
}
