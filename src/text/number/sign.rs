//! The currency signs and codes that may stand beside an amount.

const DOLLARS_AND_PESOS: &str = "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP CUP DOP UYU BRL MOP BBD BMD BND BSD BZD \
                                 CVE FJD GYD JMD KYD LRD NAD NIO SBD SRD TOP TTD WST XCD ZWL";

/// The codes of the currencies that use `sign`.
fn users(sign: &str) -> Option<&'static str> {
    Some(match sign {
        "$" | "＄" => DOLLARS_AND_PESOS,
        "€" => "EUR",
        "£" | "￡" => "GBP EGP FKP GIP LBP SHP SSP SYP",
        "¥" | "￥" => "CNY CNH JPY",
        "元" => "CNY CNH TWD HKD MOP",
        "RMB" | "CNH" | "CN¥" => "CNY CNH",
        "円" | "JP¥" => "JPY",
        "₩" | "￦" | "원" => "KRW KPW",
        "₹" => "INR",
        "Rs" | "Rs." | "₨" => "INR PKR LKR NPR MUR SCR",
        "US$" | "U$S" => "USD",
        "C$" => "CAD NIO",
        "CA$" => "CAD",
        "A$" | "AU$" => "AUD",
        "NZ$" => "NZD",
        "HK$" => "HKD",
        "S$" | "SG$" => "SGD",
        "NT$" => "TWD",
        "MX$" => "MXN",
        "R$" => "BRL",
        "kr" | "kr." | "Kr" | "Kr." => "SEK NOK DKK ISK",
        "Fr." | "SFr." => "CHF",
        "zł" => "PLN",
        "Kč" => "CZK",
        "Ft" => "HUF",
        "lei" => "RON MDL",
        "R" => "ZAR",
        "RM" => "MYR",
        "Rp" | "Rp." => "IDR",
        "S/" | "S/." => "PEN",
        "₽" | "руб." => "RUB",
        "₴" | "грн" => "UAH",
        "₺" | "TL" => "TRY",
        "₪" => "ILS",
        "₫" | "đ" => "VND",
        "฿" => "THB",
        "₱" => "PHP",
        "₦" => "NGN",
        "₸" => "KZT",
        "৳" => "BDT",
        _ => return None,
    })
}

/// Other words are refused, so that `100 DR` or `INV100` is never taken for 100.
pub fn is_sign(text: &str) -> bool {
    users(text).is_some()
        || (text.len() == 3 && iso_currency::Currency::from_code(&text.to_ascii_uppercase()).is_some())
}

/// Whether an amount written with `sign` can be in the currency `currency_code`.
pub fn sign_fits(sign: &str, currency_code: &str) -> bool {
    let is_code = |code: &str| code.eq_ignore_ascii_case(currency_code);
    is_code(sign) || users(sign).is_some_and(|codes| codes.split(' ').any(is_code))
}
