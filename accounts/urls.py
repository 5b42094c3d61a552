from django.urls import path

from accounts import views

urlpatterns = [
    path("", views.account, name="account"),
    path("setup/<slug:secret>/", views.setup, name="setup"),
    path("tokens/", views.create_token, name="create-token"),
    path("tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
]
