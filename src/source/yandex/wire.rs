//! The messages of `yandex.cloud.ai.dataset.v1` that we use, with the fields that we use. They are
//! written out so that building needs no `protoc`; the tests check them against Yandex's own stubs.

use std::collections::BTreeMap;

use prost::Message;
use prost_types::{Any, FieldMask, Timestamp};

/// A request, which knows its method and its answer.
pub trait Call: Message + Clone + Sync + 'static {
    const PATH: &str;
    type Answer: Message + Default + Sync + 'static;
}

/// Each field is `NUMBER => NAME: TYPE as PROST'S WORDS FOR IT;`.
macro_rules! messages {
    ($($name:ident { $($tag:tt => $field:ident: $type:ty as $($kind:meta),+;)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub struct $name {
            $(#[prost($($kind),+, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

macro_rules! calls {
    ($service:literal: $($request:ident -> $answer:ty = $method:literal,)*) => {$(
        impl Call for $request {
            const PATH: &str = concat!("/yandex.cloud.", $service, "/", $method);
            type Answer = $answer;
        }
    )*};
}

calls! { "endpoint.ApiEndpointService": ListEndpoints -> Endpoints = "List", }
calls! { "operation.OperationService": GetOperation -> Operation = "Get", }
calls! { "ai.dataset.v1.DatasetService":
    Create -> Created = "Create",
    Describe -> Described = "Describe",
    Update -> Described = "Update",
    Delete -> () = "Delete",
    List -> Page = "List",
    Validate -> Operation = "Validate",
    GetUploadUrl -> UploadUrl = "GetUploadDraftUrl",
    StartMultipart -> PartUrls = "StartMultipartUploadDraft",
    FinishMultipart -> () = "FinishMultipartUploadDraft",
    GetDownloads -> Downloads = "GetDownloadUrls",
    ListTypes -> Types = "ListTypes",
    ListSchemas -> Schemas = "ListUploadSchemas",
}

messages! {
    ListEndpoints {}
    Endpoints { 1 => endpoints: Vec<Endpoint> as message, repeated; }
    Endpoint {
        1 => id: String as string;
        2 => address: String as string;
    }

    GetOperation { 1 => operation_id: String as string; }
    Operation {
        1 => id: String as string;
        6 => done: bool as bool;
        8 => error: Option<OperationError> as message, optional;
        9 => response: Option<Any> as message, optional;
    }
    OperationError { 2 => message: String as string; }

    DatasetInfo {
        1 => dataset_id: String as string;
        3 => name: String as string;
        4 => description: String as string;
        5 => metadata: String as string;
        6 => status: i32 as int32;
        7 => task_type: String as string;
        8 => created_at: Option<Timestamp> as message, optional;
        9 => updated_at: Option<Timestamp> as message, optional;
        10 => rows: i64 as int64;
        11 => size_bytes: i64 as int64;
        13 => labels: BTreeMap<String, String> as btree_map = "string, string";
        14 => created_by: String as string;
        15 => updated_by: String as string;
        21 => validation_error: Vec<ValidationError> as message, repeated;
    }
    ValidationError {
        1 => error: String as string;
        2 => error_description: String as string;
        3 => row_numbers: Vec<i64> as int64, repeated;
    }

    Create {
        1 => name: String as string;
        2 => folder_id: String as string;
        3 => description: String as string;
        4 => metadata: String as string;
        5 => task_type: String as string;
        6 => labels: BTreeMap<String, String> as btree_map = "string, string";
        7 => upload_format: String as string;
    }
    Created { 1 => dataset_id: String as string; }

    Describe { 1 => dataset_id: String as string; }
    Described { 1 => dataset: Option<DatasetInfo> as message, optional; }
    Update {
        1 => dataset_id: String as string;
        2 => update_mask: Option<FieldMask> as message, optional;
        3 => name: String as string;
        4 => description: String as string;
        5 => labels: BTreeMap<String, String> as btree_map = "string, string";
    }
    Delete { 1 => dataset_id: String as string; }

    List {
        1 => folder_id: String as string;
        2 => status: Vec<i32> as int32, repeated;
        3 => dataset_name_pattern: String as string;
        6 => page_token: String as string;
    }
    Page {
        1 => datasets: Vec<DatasetInfo> as message, repeated;
        2 => next_page_token: String as string;
    }

    Validate { 1 => dataset_id: String as string; }
    Validated {
        2 => is_valid: bool as bool;
        3 => errors: Vec<ValidationError> as message, repeated;
    }

    GetUploadUrl {
        1 => dataset_id: String as string;
        2 => size_bytes: i64 as int64;
    }
    UploadUrl { 2 => upload_url: String as string; }
    StartMultipart {
        1 => dataset_id: String as string;
        2 => size_bytes: i64 as int64;
        3 => parts: i64 as int64;
    }
    PartUrls { 2 => multipart_upload_urls: Vec<String> as string, repeated; }
    FinishMultipart {
        1 => dataset_id: String as string;
        2 => uploaded_parts: Vec<UploadedPart> as message, repeated;
    }
    UploadedPart {
        1 => part_num: i64 as int64;
        2 => etag: String as string;
    }

    GetDownloads { 1 => dataset_id: String as string; }
    Downloads { 2 => download_urls: Vec<Download> as message, repeated; }
    Download {
        1 => key: String as string;
        2 => url: String as string;
    }

    ListTypes { 1 => folder_id: String as string; }
    Types { 1 => types: Vec<String> as string, repeated; }
    ListSchemas {
        1 => task_type: String as string;
        2 => folder_id: String as string;
    }
    Schemas { 1 => schemas: Vec<Schema> as message, repeated; }
    Schema {
        1 => task_type: String as string;
        2 => upload_format: String as string;
        3 => schema: String as string;
    }
}
