//! How metrics are spelt, in arguments and in saved files.

use std::fmt;
use std::str::FromStr;

use super::{Gower, Metric};
use crate::error::invalid;
use crate::{Error, Result};

/// Every metric that has a name, with its parameter at the default.
const NAMED: [Metric; 17] = [
    Metric::Euclidean,
    Metric::SquaredEuclidean,
    Metric::Manhattan,
    Metric::Chebyshev,
    Metric::Minkowski(2.0),
    Metric::Canberra,
    Metric::BrayCurtis,
    Metric::Cosine,
    Metric::Correlation,
    Metric::Spearman,
    Metric::Hamming,
    Metric::Jaccard,
    Metric::Dice,
    Metric::Dtw { window: None },
    Metric::HaversineKm,
    Metric::Gower(Gower { types: None, weights: None, ranges: None }),
    Metric::Precomputed,
];

/// Our name for one of SciPy's or scikit-learn's.
fn without_synonym(name: &str) -> &str {
    match name {
        "l2" | "euclid" | "eu" | "e" => "euclidean",
        "sqeuclid" | "sqe" => "sqeuclidean",
        "l1" | "cityblock" | "cblock" | "cb" | "c" => "manhattan",
        "infinity" | "chebychev" | "cheby" | "cheb" | "ch" => "chebyshev",
        "pnorm" | "mi" | "m" | "p" => "minkowski",
        "cos" => "cosine",
        "co" => "correlation",
        "matching" | "hamm" | "ha" | "h" => "hamming",
        "jacc" | "ja" | "j" => "jaccard",
        name => name,
    }
}

impl Metric {
    /// The metric's name, without its parameter. `to_string` gives the text that parses back to it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Euclidean => "euclidean",
            Self::SquaredEuclidean => "sqeuclidean",
            Self::Manhattan => "manhattan",
            Self::Chebyshev => "chebyshev",
            Self::Minkowski(_) => "minkowski",
            Self::Canberra => "canberra",
            Self::BrayCurtis => "braycurtis",
            Self::Cosine => "cosine",
            Self::Correlation => "correlation",
            Self::Spearman => "spearman",
            Self::Hamming => "hamming",
            Self::Jaccard => "jaccard",
            Self::Dice => "dice",
            Self::Dtw { .. } => "dtw",
            Self::Gower(_) => "gower",
            Self::HaversineKm => "haversine_km",
            Self::Precomputed | Self::Condensed => "precomputed",
        }
    }

    /// The Minkowski distance, under its own name if it has one.
    fn minkowski(p: f64) -> Result<Self> {
        Self::Minkowski(p).formula()?;
        Ok(match p {
            1.0 => Self::Manhattan,
            2.0 => Self::Euclidean,
            f64::INFINITY => Self::Chebyshev,
            _ => Self::Minkowski(p),
        })
    }
}

/// The name, and any parameter after a colon, as in `minkowski:3` and `dtw:12`.
impl fmt::Display for Metric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())?;
        match self {
            Self::Minkowski(p) => write!(formatter, ":{p}"),
            Self::Dtw { window: Some(window) } => write!(formatter, ":{window}"),
            _ => Ok(()),
        }
    }
}

/// Reads what `to_string` writes, and SciPy's synonyms.
///
/// ```
/// use fast_cluster::Metric;
///
/// assert_eq!("cityblock".parse::<Metric>()?, Metric::Manhattan);
/// assert_eq!("dtw:12".parse::<Metric>()?, Metric::Dtw { window: Some(12) });
/// assert_eq!(Metric::Minkowski(1.5).to_string(), "minkowski:1.5");
/// # Ok::<(), fast_cluster::Error>(())
/// ```
impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, parameter) = text.split_once(':').unzip();
        let wrong = |rule| invalid!("metric {text:?} must have {rule} after the colon");
        match (without_synonym(name.unwrap_or(text)), parameter) {
            ("minkowski", None) => Ok(Self::Euclidean),
            ("minkowski", Some(p)) => {
                Self::minkowski(p.parse().map_err(|_| wrong("the exponent p, a number,"))?)
            }
            ("dtw", Some(window)) => {
                let window = window.parse().map_err(|_| wrong("the window, a whole number,"))?;
                Ok(Self::Dtw { window: Some(window) })
            }
            ("haversine", _) => Err(invalid!(
                "metric \"haversine\" leaves the units open (other libraries use radians): use \
                 \"haversine_km\", with latitude and longitude in degrees and distances in km"
            )),
            (name, _) => {
                let is_meant = |metric: &Self| parameter.is_none() && metric.name() == name;
                NAMED.into_iter().find(is_meant).ok_or_else(|| {
                    let names = NAMED.map(|metric| metric.name()).join(", ");
                    invalid!("metric must be one of {names}, but is {text:?}")
                })
            }
        }
    }
}
