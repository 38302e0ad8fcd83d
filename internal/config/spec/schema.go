package spec

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"nodectl/internal/config/spec/tree"
)

// schema is the part of JSON Schema, draft 7, that the spec needs. Editors know that draft best.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     int                `json:"minimum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]*schema `json:"patternProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Additional  *schema            `json:"additionalProperties,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
	Reference   string             `json:"$ref,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
	// never is the schema that nothing matches.
	never bool
}

func (s *schema) MarshalJSON() ([]byte, error) {
	if s.never {
		return []byte("false"), nil
	}
	type plain schema
	return json.Marshal((*plain)(s))
}

// schemaKey is how a JSON document names its schema to an editor. The reader ignores it.
const schemaKey = "$schema"

// Schema returns the JSON Schema of a nodectl document.
func (f *Format) Schema() []byte {
	root := schemaOf(f.document, &field{})
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "nodectl spec"
	root.Description = "The desired state of a Linux node. Every section is optional."
	root.Definitions = map[string]*schema{"when": structSchema(reflect.TypeFor[When](), &field{})}
	root.Patterned = map[string]*schema{
		"^x-":                                   {Description: "A place to define YAML anchors."},
		"^" + regexp.QuoteMeta(schemaKey) + "$": {Description: "Where an editor finds this schema."},
	}
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic("internal error: cannot encode the schema: " + err.Error())
	}
	return append(text, '\n')
}

func ofType(types ...string) *schema { return &schema{Type: types} }

// anyText allows what YAML takes for a number or a boolean, since the reader keeps the text.
func anyText() *schema { return ofType("string", "number", "boolean") }

func schemaOf(t reflect.Type, f *field) *schema {
	s := typeSchema(t, f)
	if f.is(expanded) && (t.Kind() != reflect.Slice || f.is(pairs)) && t.Kind() != reflect.Pointer && (s.Pattern != "" || s.Enum != nil || f.is(pairs) || s.Type != nil && (s.Type[0] == "integer" || s.Type[0] == "boolean")) {
		return &schema{AnyOf: []*schema{s, {Type: []string{"string"}, Pattern: `\$\{`}}}
	}
	return s
}

func typeSchema(t reflect.Type, f *field) *schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[Mode]():
		return &schema{Type: []string{"string", "integer"}, Pattern: `^(0o?)?[0-7]{3,4}$|^0+$`}
	case t == reflect.TypeFor[Duration]():
		return &schema{Type: []string{"string", "integer"}, Pattern: `^([0-9.]+(d|h|m|s|ms|us|µs|ns))+$|^0$`}
	case t == reflect.TypeFor[Weekday]() || t == reflect.TypeFor[Clock]():
		return anyText()
	case t == reflect.TypeFor[*tree.Node]():
		return ofType("string", "number", "boolean", "array", "object", "null")
	case t == reflect.TypeFor[When]():
		return &schema{AnyOf: []*schema{{Reference: "#/definitions/when"}}}
	case t == reflect.TypeFor[Object]():
		return ofType("object")
	case t == reflect.TypeFor[Command]():
		return &schema{Type: []string{"array", "string"}, Items: anyText()}
	case kind == reflect.Pointer:
		return schemaOf(t.Elem(), f)
	case kind == reflect.Struct:
		return structSchema(t, f)
	case f.is(pairs):
		return &schema{Type: []string{"object"}, Additional: anyText()}
	case kind == reflect.Map:
		return &schema{Type: []string{"object"}, Additional: schemaOf(t.Elem(), f)}
	case kind == reflect.Slice:
		item := schemaOf(t.Elem(), f)
		if t.Elem().Kind() == reflect.Struct {
			item = entrySchema(t.Elem(), f)
		}
		return &schema{AnyOf: []*schema{{Type: []string{"array"}, Items: item}, item}}
	case kind == reflect.Bool:
		return &schema{Type: []string{"boolean", "string"}, Pattern: `^(true|True|false|False|[Yy]es|[Nn]o|[Oo]n|[Oo]ff|TRUE|FALSE|YES|NO|ON|OFF|[yYnN])$`}
	case kind != reflect.String && f.is(positive):
		return &schema{Type: []string{"integer"}, Minimum: 1}
	case kind != reflect.String:
		return ofType("integer")
	case len(f.enum) > 0:
		return &schema{Enum: f.enum}
	case f.is(nodePath):
		return &schema{Type: []string{"string"}, Pattern: "^/"}
	}
	return anyText()
}

// entrySchema adds what every entry of a list takes.
func entrySchema(t reflect.Type, of *field) *schema {
	s := structSchema(t, of)
	if s.Properties == nil {
		s.Type, s.Properties, s.Additional = append(s.Type, "object"), map[string]*schema{}, &schema{never: true}
	}
	maps.Copy(s.Properties, structSchema(reflect.TypeFor[Conditions](), of).Properties)
	if isNamedByText(t) {
		s.Properties["name"], s.Required = &schema{Type: anyText().Type, Description: "The entry itself, where it needs when or forEach."}, nil
	}
	return &schema{AnyOf: []*schema{s, {Type: []string{"string"}, Pattern: `^\$\{`}}}
}

func structSchema(t reflect.Type, of *field) *schema {
	l := layoutOf(t)
	_, short := reflect.New(t).Interface().(shorthand)
	if short && len(l.fields) == 0 {
		return anyText()
	}
	s := &schema{Type: []string{"object"}, Properties: map[string]*schema{}, Additional: &schema{never: !of.is(lenient)}}
	for _, f := range l.fields {
		inherited := *f
		inherited.traits |= of.traits & lenient
		property := schemaOf(f.typ, &inherited)
		switch {
		case f.is(required):
			s.Required = append(s.Required, f.key)
		case property.AnyOf != nil:
			property.AnyOf = append(property.AnyOf, ofType("null"))
		case property.Type != nil && !slices.Contains(property.Type, "null"):
			property.Type = append(property.Type, "null")
		}
		property.Description, s.Properties[f.key] = f.doc, property
	}
	if isNamedByText(t) {
		s.Type = append(s.Type, anyText().Type...)
	} else if short {
		s.Type = append(s.Type, "string")
	}
	return s
}
