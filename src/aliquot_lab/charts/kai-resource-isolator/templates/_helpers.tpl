{{/* Takes the root and an image's section of the values. */}}
{{- define "isolator.image" -}}
{{- $image := last . -}}
{{ (first .).Values.global.imageRegistry | default $image.registry }}/{{ $image.repository }}:{{ $image.tag }}
{{- end }}

{{/* Pull secrets may be given as plain names or in pod-spec form. */}}
{{- define "isolator.secrets" -}}
{{- $secrets := list -}}
{{- range .Values.global.imagePullSecrets -}}
  {{- $secrets = append $secrets (ternary (dict "name" .) . (kindIs "string" .)) -}}
{{- end -}}
{{- toJson $secrets -}}
{{- end }}
