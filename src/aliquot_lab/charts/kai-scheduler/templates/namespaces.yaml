{{- /* Each renders only while it is absent, as upstream's does. The two that are not kept are therefore deleted by
the next upgrade, and brought back by the one after. */}}
{{- $reservation := .Values.global.resourceReservation }}
{{- $always := semverCompare "<0.17.0" .Chart.AppVersion }}
{{- if and (or $always $reservation.createNamespace) (not (lookup "v1" "Namespace" "" $reservation.namespace)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $reservation.namespace }}
  annotations: {helm.sh/resource-policy: keep}
  {{- with $reservation.namespaceLabels }}
  labels: {{ toJson . }}
  {{- end }}
{{- end }}
{{- if and (or $always $reservation.createServiceAccount)
      (not (lookup "v1" "ServiceAccount" $reservation.namespace $reservation.serviceAccount)) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $reservation.serviceAccount }}, namespace: {{ $reservation.namespace }}}
{{- with .Values.global.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}
{{- $scaling := .Values.nodescaleadjuster.scalingPodNamespace }}
{{- if and .Values.global.clusterAutoscaling (not (lookup "v1" "Namespace" "" $scaling)) }}
---
apiVersion: v1
kind: Namespace
metadata: {name: {{ $scaling }}}
{{- end }}
