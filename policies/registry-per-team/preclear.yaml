# Admit each team's images only in that team's namespaces.
#
# Replace registry.example.com and the teams. This needs no key or network.
# Whoever can name a namespace `shop-anything` can run the shop's images there.
apiVersion: preclear.dev/v1
kind: ImagePolicy
metadata:
  name: registry-per-team
spec:
  rules:
    - name: shop
      images: ["registry.example.com/shop/**"]
      onlyIn: [shop, "shop-*"]
      admit: any
    - name: payments
      images: ["registry.example.com/payments/**"]
      onlyIn: [payments, "payments-*"]
      admit: any
    - name: shared
      images: ["registry.example.com/shared/**"]
      admit: any
