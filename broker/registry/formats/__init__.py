"""Avro, Protobuf and JSON Schema. Only these modules need the libraries of `cordwood[registry]`.

Each format has a `Schema` (see `schema`), in `avro_schema`, `protobuf_schema` and `json_schema`,
and its rules of evolution, in `avro_rules`, `protobuf_rules` and `json_rules`. `avro_values` turns
Avro into JSON and back. `protoc` turns Protobuf text into descriptors, and `protobuf_text` turns
them back. `json_graph` puts every draft of JSON Schema into one form, and `json_bounds` compares
its simple keywords. All of it can burn CPU, so it runs on threads.
"""
