# Where operators take the images of their Pods from, in the form of a policy's `imagePaths`.
# Each of these operators copies the text into the Pod as it is, so a digest gets there too. A place
# of which that is not known needs `pin: false`.

# cert-manager 1.17
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: --acme-http01-solver-image}

# prometheus-operator 0.93. Its custom resources are in places.rs.
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: --prometheus-config-reloader}
# Only a resource that names no image gets this one, and such a resource is a finding of its own.
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: --thanos-default-base-image, ignore: true}

# Argo Workflows 4.0. Its custom resources are in places.rs.
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: --executor-image}

# Envoy Gateway 1.8
- {kind: EnvoyProxy, group: gateway.envoyproxy.io, path: spec.provider.kubernetes.*.container.image}
- {kind: EnvoyProxy, group: gateway.envoyproxy.io, path: 'spec.provider.kubernetes.*.initContainers[*].image'}

# Tekton Pipelines. Its custom resources are in places.rs.
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -entrypoint-image}
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -nop-image}
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -sidecarlogresults-image}
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -workingdirinit-image}
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -shell-image}
- {kind: Deployment, path: 'spec.template.spec.containers[*].args', argument: -shell-image-win}

# CloudNativePG 1.30
- {kind: Deployment, path: 'spec.template.spec.containers[*].env[name=OPERATOR_IMAGE_NAME].value'}
- {kind: Deployment, path: 'spec.template.spec.containers[*].env[name=POSTGRES_IMAGE_NAME].value'}
- {kind: Deployment, path: 'spec.template.spec.containers[*].env[name=PGBOUNCER_IMAGE_NAME].value'}
- {kind: Cluster, group: postgresql.cnpg.io, path: spec.imageName}
- {kind: Cluster, group: postgresql.cnpg.io, path: 'spec.postgresql.extensions[*].image.reference'}
- {kind: ImageCatalog, group: postgresql.cnpg.io, path: 'spec.images[*].image'}
- {kind: ImageCatalog, group: postgresql.cnpg.io, path: 'spec.images[*].extensions[*].image.reference'}
- {kind: ImageCatalog, group: postgresql.cnpg.io, path: 'spec.componentImages[*].image'}
- {kind: ClusterImageCatalog, group: postgresql.cnpg.io, path: 'spec.images[*].image'}
- {kind: ClusterImageCatalog, group: postgresql.cnpg.io, path: 'spec.images[*].extensions[*].image.reference'}
- {kind: ClusterImageCatalog, group: postgresql.cnpg.io, path: 'spec.componentImages[*].image'}
- {kind: Pooler, group: postgresql.cnpg.io, path: spec.pgbouncer.image}
- {kind: Pooler, group: postgresql.cnpg.io, path: 'spec.template.spec.containers[*].image'}
- {kind: Pooler, group: postgresql.cnpg.io, path: 'spec.template.spec.initContainers[*].image'}

# Strimzi 1.2
- {kind: Deployment, path: 'spec.template.spec.containers[*].env[name=STRIMZI_DEFAULT_*_IMAGE].value'}
- {kind: Deployment, path: 'spec.template.spec.containers[*].env[name=STRIMZI_DEFAULT_MAVEN_BUILDER].value'}
- kind: Deployment
  path: spec.template.spec.containers[*].env[name=STRIMZI_KAFKA*_IMAGES].value
  regex: '=([^\s,]+)'
- {kind: Kafka, group: kafka.strimzi.io, path: spec.*.image}
- {kind: Kafka, group: kafka.strimzi.io, path: spec.entityOperator.*.image}
- {kind: Kafka, group: kafka.strimzi.io, path: 'spec.*.template.pod.volumes[*].image.reference'}
- {kind: KafkaNodePool, group: kafka.strimzi.io, path: 'spec.template.pod.volumes[*].image.reference'}
- {kind: KafkaConnect, group: kafka.strimzi.io, path: spec.image}
- {kind: KafkaConnect, group: kafka.strimzi.io, path: 'spec.template.*.volumes[*].image.reference'}
- {kind: KafkaMirrorMaker2, group: kafka.strimzi.io, path: spec.image}
- {kind: KafkaMirrorMaker2, group: kafka.strimzi.io, path: 'spec.template.*.volumes[*].image.reference'}
- {kind: KafkaBridge, group: kafka.strimzi.io, path: spec.image}
- {kind: KafkaBridge, group: kafka.strimzi.io, path: 'spec.template.*.volumes[*].image.reference'}
- {kind: KafkaConnect, group: kafka.strimzi.io, path: 'spec.plugins[*].artifacts[*].reference'}

# OpenShift
- {kind: DeploymentConfig, group: apps.openshift.io, path: 'spec.template.spec.containers[*].image'}
- {kind: DeploymentConfig, group: apps.openshift.io, path: 'spec.template.spec.initContainers[*].image'}
- {kind: DeploymentConfig, group: apps.openshift.io, path: 'spec.template.spec.volumes[*].image.reference'}
- {kind: DeploymentConfig, group: apps.openshift.io, path: spec.strategy.customParams.image}
