//! Azure Blob Storage, with the account and credential found as the `az` program finds them.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::transport::{Transport, check_endpoint};
use super::{Store, error, no_retries};
use crate::base::{Error, Result};
use crate::source::Options;
use crate::source::client::variable;

const ADVICE: &str = "check AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or \
                      AZURE_STORAGE_CONNECTION_STRING, run `az login`, or give --anonymous for a \
                      public container";

pub fn open(container: &str, options: &Options) -> Result<Arc<dyn Store>> {
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let fields: HashMap<&str, &str> =
        connection.split(';').filter_map(|field| field.trim().split_once('=')).collect();
    let field = |name: &str| fields.get(name).map(|&value| value.to_owned());
    let account = field("AccountName").or_else(|| variable("AZURE_STORAGE_ACCOUNT"));
    let in_other_cloud = field("EndpointSuffix")
        .and_then(|suffix| Some(format!("https://{}.blob.{suffix}", account.as_ref()?)));
    let endpoint = options.endpoint_url.clone().or(field("BlobEndpoint")).or(in_other_cloud);
    endpoint.as_deref().map(check_endpoint).transpose()?;
    let has_logged_in =
        dirs::home_dir().is_some_and(|home| home.join(".azure/azureProfile.json").exists());
    let settings = [
        (Key::AccountName, account),
        (Key::AccessKey, field("AccountKey").or_else(|| variable("AZURE_STORAGE_KEY"))),
        (Key::SasKey, field("SharedAccessSignature")),
        (Key::Endpoint, endpoint),
        (Key::UseAzureCli, has_logged_in.then(|| "true".to_owned())),
        (Key::SkipSignature, options.anonymous.then(|| "true".to_owned())),
    ];
    let mut builder = MicrosoftAzureBuilder::from_env().with_container_name(container);
    for (key, value) in settings {
        if let Some(value) = value {
            builder = builder.with_config(key, value);
        }
    }
    if builder.get_config_value(&Key::AccountName).is_none() {
        return Err(Error::invalid("name the storage account in AZURE_STORAGE_ACCOUNT"));
    }
    let builder =
        builder.with_retry(no_retries()).with_http_connector(Transport::new(options, ADVICE));
    Ok(Arc::new(builder.build().map_err(error)?))
}
