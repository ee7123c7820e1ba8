//! Leaves out the sampling settings and other fields that the target refuses, as it is now set to reason.

use super::{Fit, effort, foreign};
use crate::json::Json;
use crate::model::{Extra, Extras, Located, Request, Sampling};

pub(super) fn run(request: &mut Request, fit: &mut Fit<'_>) {
    let capabilities = fit.target.capabilities;
    let rules = &capabilities.sampling;
    let thinks = effort::thinks(&request.settings, &capabilities.reasoning);
    let is_refused = |extra: &Extra| {
        let while_thinking = capabilities.refused_fields_while_thinking.iter().filter(|_| thinks);
        extra.scope.is_empty()
            && capabilities.refused_fields.iter().chain(while_thinking).any(|name| extra.key == **name)
    };
    if request.settings.extras.0.iter().any(is_refused) {
        let refused = request.settings.edit().extras.0.extract_if(.., |extra| is_refused(extra));
        foreign::leave_behind(&mut Extras(refused.collect()), &mut fit.notes);
    }
    let has_temperature = request.settings.sampling(Sampling::Temperature).is_some();
    let refusal = |(setting, value): &(Sampling, Located<Json>)| {
        let is_usual = *setting == Sampling::Temperature && value.value.to_f64() == Some(1.0);
        if rules.refused.contains(setting) {
            Some("the model does not take this setting")
        } else if thinks && rules.refused_while_thinking.contains(setting) && !is_usual {
            Some("the model does not take this setting while it reasons")
        } else if *setting == Sampling::TopP && has_temperature && rules.temperature_or_top_p {
            Some("the model does not take this setting beside a temperature")
        } else {
            None
        }
    };
    if request.settings.sampling.iter().any(|setting| refusal(setting).is_some()) {
        request.settings.edit().sampling.retain(|setting| {
            refusal(setting)
                .inspect(|why| fit.notes.dropped("sampling_dropped", setting.1.at, *why))
                .is_none()
        });
    }
    let temperature = request.settings.sampling(Sampling::Temperature).and_then(|value| value.value.to_f64());
    if let Some(highest) = rules.max_temperature.filter(|highest| temperature > Some(*highest))
        && let Ok(digits) = Json::parse(highest.to_string())
    {
        let sampling = &mut request.settings.edit().sampling;
        for (_, value) in sampling.iter_mut().filter(|(setting, _)| *setting == Sampling::Temperature) {
            value.value = digits.clone();
            fit.notes.dropped(
                "sampling_lowered",
                value.at,
                format!("the model's highest temperature is {highest}"),
            );
        }
    }
}
